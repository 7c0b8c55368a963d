#pragma once

#include "core/job.h"

namespace nonlin {

// Checks the call's parameters, fills in defaults and rounds them. Sets the job's `params`, `dim`
// and `id.choice`; its `id.pass` and `id.dtype` must be set. `rank` is that of the data.
void read_params(const About& about, const nonlin_call& call, int rank, Job& job);

}  // namespace nonlin
