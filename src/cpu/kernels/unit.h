// The lanes of the instruction set that this file is compiled for. The build names it in
// NONLIN_ISA, and all its code lives in that namespace.
#pragma once

#ifdef NONLIN_PORTABLE
#include "lanes/scalar_unit.h"
#else
#include "lanes/highway_unit.h"
#endif

namespace nonlin::NONLIN_ISA {

#ifdef NONLIN_PORTABLE
template <class T>
using Unit = ScalarUnit<T>;
#else
template <class T>
using Unit = HighwayUnit<T>;
#endif

// Several registers at once hide the latency of a long formula; scalar code has no need to.
template <class T, int kRegisters>
using Vector = Lanes<Unit<T>, Unit<T>::kLanes == 1 ? 1 : kRegisters>;

}  // namespace nonlin::NONLIN_ISA
