#pragma once

#include "core/job.h"
#include "core/registry.h"

namespace nonlin {

// The op that a call names. Throws a Failure unless the struct is sound and the op is one of ours.
const Op& op_of(const nonlin_call* call);

// Checks all else about the call and fills in the job, or throws a Failure that names the argument
// and the cause.
void validate(const Op& op, const nonlin_call& call, Job& job);

// What follows an op's name in messages: nothing for the forward pass, else ".backward" and so on.
const char* suffix_of(int pass);

}  // namespace nonlin
