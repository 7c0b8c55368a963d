#pragma once

#include "core/job.h"
#include "core/registry.h"

namespace nonlin {

// The caller's struct as this release has it, whichever release's header it was built with. Throws
// a Failure if its size is unsound, or it sets a field that this release lacks.
nonlin_call read_call(const nonlin_call* given);

// The op that a call names. Throws a Failure unless it is one of ours.
const Op& op_of(const nonlin_call& call);

// Checks all else about the call and fills in the job, or throws a Failure that names the argument
// and the cause.
void validate(const Op& op, const nonlin_call& call, Job& job);

// What follows an op's name in messages: nothing for the forward pass, else ".backward" and so on.
const char* suffix_of(int pass);

}  // namespace nonlin
