// 16-bit kernels that read an op's results from tables. They run the same passes as the formulas
// do, so they give the same bits.
#include "core/passes/gated.h"
#include "core/passes/pointwise.h"
#include "cpu/kernels/strip_loop.h"
#include "cpu/kernels/support.h"

namespace nonlin::NONLIN_ISA {

namespace {

// A step fills whole cache lines, as streaming stores need.
using V = Vector<float, 4>;

// Stands in for a formula. The pass's output i has the factors in table i.
template <int kValueTable = 0>
struct Tables {
  const float* entries;

  template <class Half>
  NL_FN V value(const Half* x) const {
    return look_up_lanes<V>(entries + kValueTable * cpu::kTableEntries, x);
  }

  template <int kOrder, class Half>
  NL_FN V derivative(const Half* x) const {
    return look_up_lanes<V>(entries + (kOrder - 1) * cpu::kTableEntries, x);
  }
};

template <class Pass, Lookup kLookup, class Half>
void run_with_factors(const void* tables, const cpu::Strip& strip) {
  run_strip<V, Half, indexed_operand(kLookup)>(Pass{{}, {static_cast<const float*>(tables)}},
                                               strip);
}

// A forward pass needs no arithmetic: its table holds finished 16-bit results.
using HalfBits = Vector<uint16_t, 4>;

struct CopyEntry : PassShape<1, 1> {
  const uint16_t* entries;

  NL_FN Results<HalfBits, 1> operator()(const uint16_t* x) const {
    return {{HalfBits::look_up(entries, x)}};
  }
};

void run_with_values(const void* table, const cpu::Strip& strip) {
  run_strip<HalfBits, uint16_t, 0>(CopyEntry{{}, static_cast<const uint16_t*>(table)}, strip);
}

template <class Half>
auto factor_kernel(Lookup lookup) {
  using namespace passes;
  switch (lookup) {
    case Lookup::kBackward:
      return run_with_factors<Backward<Tables<>, 1>, Lookup::kBackward, Half>;
    case Lookup::kDoubleBackward:
      return run_with_factors<DoubleBackward<Tables<>, 1>, Lookup::kDoubleBackward, Half>;
    case Lookup::kGated:
      return run_with_factors<GatedForward<Tables<>>, Lookup::kGated, Half>;
    default:
      return run_with_factors<GatedBackward<Tables<1>>, Lookup::kGatedBackward, Half>;
  }
}

}  // namespace

cpu::Kernel lookup_kernel(Lookup lookup, DType dtype) {
  if (lookup == Lookup::kValue) return {run_with_values, HalfBits::kCount, dtype, 0, lookup, true};
  const auto run =
      dtype == DType::kFloat16 ? factor_kernel<Float16>(lookup) : factor_kernel<BFloat16>(lookup);
  return {run, V::kCount, dtype, 0, lookup, true};
}

}  // namespace nonlin::NONLIN_ISA
