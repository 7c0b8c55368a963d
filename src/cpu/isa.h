// Picks the instruction set at run time.
#pragma once

#include "cpu/kernel.h"

namespace nonlin::cpu {

// The best one that the build and the processor have, up to the cap.
const Isa& current_isa();

// Null lifts the cap. Throws a Failure for an unknown name.
void cap_isa(const char* name);

// The names of those that were built, separated by spaces.
const char* built_isas();

}  // namespace nonlin::cpu
