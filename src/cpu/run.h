#pragma once

#include "core/job.h"

namespace nonlin::cpu {

// Runs a checked job on the CPU. The calling thread must be in the default floating-point mode.
void run(Job& job);

}  // namespace nonlin::cpu
