// The kernels of one op. The build compiles this once per op and instruction set.
#pragma once

#include "core/passes/select.h"
#include "cpu/kernels/row_loops.h"
#include "cpu/kernels/strip_loop.h"

namespace nonlin::NONLIN_ISA {

template <class Storage>
using KernelLanes = Vector<Compute<Storage>, 4>;

template <class Pass, class Storage>
void run_pass(const void* params, const cpu::Strip& strip) {
  run_strip<KernelLanes<Storage>, Storage>(
      make_pass<Pass, Compute<Storage>>(static_cast<const double*>(params)), strip);
}

// A costly op has no 16-bit kernels: tables serve it better, and a conversion costs it little.
template <template <class> class Op, class Requested>
cpu::Kernel kernel_for(const PassId& id) {
  constexpr bool kCostly = Op<float>::kAbout.costly;
  constexpr bool kConverts = kCostly || Unit<float>::kLanes == 1;
  using Storage = std::conditional_t<kConverts, Compute<Requested>, Requested>;
  return visit_pass<Op, Compute<Storage>>(id, []<class Pass>(std::type_identity<Pass>) {
    if constexpr (Op<float>::kAbout.family == NONLIN_ROW) {
      cpu::Kernel kernel = {};
      kernel.rows = &kRowKernel<Pass, Storage>;
      return kernel;
    } else {
      Lookup lookup = Lookup::kNone;
      if constexpr (kCostly && sizeof(Requested) == 2) lookup = Pass::lookup();
      return cpu::Kernel{&run_pass<Pass, Storage>,
                         KernelLanes<Storage>::kCount,
                         kDTypeOf<Storage>,
                         Pass::kWeights,
                         lookup,
                         kCostly};
    }
  });
}

template <template <class> class Op>
cpu::Kernel op_kernel(const PassId& id) {
  return visit_dtype(id.dtype, [&]<class Storage>(Storage) { return kernel_for<Op, Storage>(id); });
}

}  // namespace nonlin::NONLIN_ISA
