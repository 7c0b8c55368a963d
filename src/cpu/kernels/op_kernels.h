// The kernels of one op. The build compiles them once per instruction set.
#pragma once

#include "core/passes/select.h"
#include "cpu/kernels/row_loops.h"
#include "cpu/kernels/strip_loop.h"

namespace nonlin::NONLIN_ISA {

// A step fills whole cache lines. Four of AVX2's 16 registers would leave none for a sum, which
// matters only beside a cheap formula.
template <class Pass, class Storage, bool kCostly>
using KernelLanes =
    Vector<Compute<Storage>,
           Pass::kSummed != 0 && !kCostly && sizeof(Storage) == 4 && Unit<float>::kLanes == 8 ? 2
                                                                                              : 4>;

template <class Pass, class Storage, class V>
void run_pass(const void* params, const cpu::Strip& strip) {
  run_strip<V, Storage>(make_pass<Pass, Compute<Storage>>(static_cast<const double*>(params)),
                        strip);
}

template <class Pass, bool kPays>
constexpr Lookup lookup_of() {
  if constexpr (kPays) return Pass::lookup();
  return Lookup::kNone;
}

// A costly pass has no 16-bit kernels: tables serve it better, and a conversion costs it little.
// A gate that tables cannot serve has them, to its first derivative. The portable path has none,
// as converting in the kernel would gain nothing there.
template <template <class> class Op, class Requested, class Pass>
cpu::Kernel kernel_of_pass() {
  if constexpr (Op<float>::kAbout.works_on_rows()) {
    cpu::Kernel kernel = {};
    kernel.rows = &kRowKernel<Pass, Requested>;
    return kernel;
  } else {
    constexpr bool kCostly = Op<float>::kAbout.costly && !Pass::kLight;
    constexpr Lookup kLookup = lookup_of < Pass, kCostly && sizeof(Requested) == 2 > ();
    constexpr bool kIsGateWithoutTables =
        Op<float>::kAbout.family == NONLIN_GATED && Pass::kInputs <= 3 && kLookup == Lookup::kNone;
    constexpr bool kConverts = (!kCostly || kIsGateWithoutTables) && Unit<float>::kLanes > 1;
    using Storage = std::conditional_t<kConverts, Requested, Compute<Requested>>;
    using V = KernelLanes<Pass, Storage, kCostly>;
    return {&run_pass<Pass, Storage, V>, V::kCount, kDTypeOf<Storage>, kLookup, kCostly};
  }
}

template <template <class> class Op>
cpu::Kernel op_kernel(const PassId& id) {
  return visit_dtype(id.dtype, [&]<class Storage>(Storage) {
    return visit_pass<Op, Compute<Storage>>(id, []<class Pass>(std::type_identity<Pass>) {
      return kernel_of_pass<Op, Storage, Pass>();
    });
  });
}

}  // namespace nonlin::NONLIN_ISA
