// 16-bit kernels that read an op's results from tables. They run the same passes as the formulas
// do, so they give the same bits.
#include "core/passes/gated.h"
#include "core/passes/pointwise.h"
#include "core/passes/weighted.h"
#include "core/passes/with_value.h"
#include "cpu/kernels/strip_loop.h"
#include "cpu/kernels/support.h"

namespace nonlin::NONLIN_ISA {

namespace {

// A step fills whole cache lines, as streaming stores need.
using V = Vector<float, 4>;

// Stands in for a formula, in a pass with one output.
struct Table {
  const float* entries;

  template <class Half>
  NL_FN V value(const Half* x) const {
    return look_up_lanes<V>(entries, x);
  }

  template <int kOrder, class Half>
  NL_FN V derivative(const Half* x) const {
    return value(x);
  }
};

// Takes a derivative of 0 for a flat region.
template <class Plain>
struct Selecting : Plain {
  template <int kOrder, class Half>
  NL_FN PartlyFlat<V> derivative(const Half* x) const {
    const V factor = Plain::template derivative<kOrder>(x);
    return flat_where(factor == 0, factor);
  }
};

#ifndef NONLIN_PORTABLE
// One of each pair of floats that the indices kFirst, kFirst + kStride and so on name.
template <int kOutput, size_t kStride, size_t kFirst>
NL_FN Unit<float>::Register look_up_pairs(const float* pairs, const void* indices) {
  const Unit<float>::Tag d;
  const auto* table = reinterpret_cast<const double*>(pairs);
  const auto even = hn::BitCast(d, Unit<double>::look_up<2 * kStride, kFirst>(table, indices));
  const auto odd =
      hn::BitCast(d, Unit<double>::look_up<2 * kStride, kFirst + kStride>(table, indices));
  return kOutput == 0 ? hn::OddEven(hn::DupEven(odd), even) : hn::OddEven(odd, hn::DupOdd(even));
}
#endif

// The same for several outputs. Their two factors lie side by side, so that one load fetches both.
struct PairTable {
  const float* entries;

  template <class Half>
  NL_FN V value(const Half* x) const {
    return factors<1>(x);
  }

  template <int kOrder, class Half>
  NL_FN V derivative(const Half* x) const {
    return factors<kOrder - 1>(x);
  }

  template <int kOutput, class Half>
  NL_FN V factors(const Half* x) const {
#ifdef NONLIN_PORTABLE
    return entries[2 * static_cast<uint16_t>(*x) + kOutput];
#else
    constexpr size_t kLanes = Unit<float>::kLanes;
    constexpr size_t kStride = std::is_same_v<Half, PairedBFloat16> ? 2 : 1;
    constexpr size_t kSecond = kStride == 2 ? 1 : kLanes;
    return V::of(look_up_pairs<kOutput, kStride, 0>(entries, x),
                 look_up_pairs<kOutput, kStride, kSecond>(entries, x),
                 look_up_pairs<kOutput, kStride, 0>(entries, x + 2 * kLanes),
                 look_up_pairs<kOutput, kStride, kSecond>(entries, x + 2 * kLanes));
#endif
  }
};

// Every formula here is a table's address and nothing else.
template <class Pass, Lookup kLookup, class Half>
void run_with_factors(const void* tables, const cpu::Strip& strip) {
  run_strip<V, Half, indexed_operand(kLookup)>(Pass{{}, bit_cast<decltype(Pass::f)>(tables)},
                                               strip);
}

// A forward pass needs no arithmetic: its table holds finished 16-bit results.
using HalfBits = Vector<uint16_t, 4>;

struct CopyEntry : PassOf<OneInput, NONLIN_FORWARD> {
  const uint16_t* entries;

  NL_FN Results<HalfBits, 1> operator()(const uint16_t* x) const {
    return {{HalfBits::look_up(entries, x)}};
  }
};

void run_with_values(const void* table, const cpu::Strip& strip) {
  run_strip<HalfBits, uint16_t, 0>(CopyEntry{{}, static_cast<const uint16_t*>(table)}, strip);
}

template <class F>
using PointwiseWithValue = passes::WithValue<passes::Backward<F, 1>, passes::Forward<F>>;
template <class F>
using WeightedGateForward = passes::WeightedForward<gated::TimesWeight<F>, GateUpAndWeight>;
using WeightedGateBackward =
    passes::WeightedBackward<gated::TimesWeight<PairTable>, GateUpAndWeight>;

template <class Half>
auto factor_kernel(Lookup lookup) {
  using namespace passes;
  using enum Lookup;
  switch (lookup) {
    case kBackward:
      return run_with_factors<Backward<Table, 1>, kBackward, Half>;
    case kSelectingBackward:
      return run_with_factors<Backward<Selecting<Table>, 1>, kSelectingBackward, Half>;
    case kDoubleBackward:
      return run_with_factors<DoubleBackward<PairTable, 1>, kDoubleBackward, Half>;
    case kGated:
      return run_with_factors<GatedForward<Table>, kGated, Half>;
    case kGatedBackward:
      return run_with_factors<GatedBackward<PairTable>, kGatedBackward, Half>;
    case kWeightedGate:
      return run_with_factors<WeightedGateForward<Table>, kWeightedGate, Half>;
    case kWeightedGateBackward:
      return run_with_factors<WeightedGateBackward, kWeightedGateBackward, Half>;
    case kBackwardAndValue:
      return run_with_factors<PointwiseWithValue<PairTable>, kBackwardAndValue, Half>;
    case kSelectingBackwardAndValue:
      return run_with_factors<PointwiseWithValue<Selecting<PairTable>>, kSelectingBackwardAndValue,
                              Half>;
    case kGatedBackwardAndValue:
      return run_with_factors<WithValue<GatedBackward<PairTable>, GatedForward<PairTable>>,
                              kGatedBackwardAndValue, Half>;
    default:
      return run_with_factors<WithValue<WeightedGateBackward, WeightedGateForward<PairTable>>,
                              kWeightedGateBackwardAndValue, Half>;
  }
}

}  // namespace

cpu::Kernel lookup_kernel(Lookup lookup, DType dtype) {
  if (lookup == Lookup::kValue) return {run_with_values, HalfBits::kCount, dtype, lookup, true};
  const auto run =
      dtype == DType::kFloat16 ? factor_kernel<Float16>(lookup) : factor_kernel<BFloat16>(lookup);
  return {run, V::kCount, dtype, lookup, true};
}

}  // namespace nonlin::NONLIN_ISA
