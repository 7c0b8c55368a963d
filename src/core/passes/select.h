// From a PassId, known at run time, to the type of the pass.
#pragma once

#include <type_traits>

#include "core/job.h"
#include "core/passes/gated.h"
#include "core/passes/pointwise.h"
#include "core/passes/weighted.h"
#include "core/passes/with_value.h"

namespace nonlin {

template <class Formula, class T = float>
inline constexpr bool kHasFromOutput = requires(const Formula f, Scalar<T> y) {
  f.template derivative_from_output<1>(y);
};

namespace select_detail {

template <class F, class T, int kOrder>
inline constexpr bool kIsFlat = requires(const F f, Scalar<T> x, Flat flat) {
  flat = f.template derivative<kOrder>(x);
};

template <template <class, int> class Pass, class F, class T, int kMaxOrder, class Visit>
auto with_order(int order, Visit visit) {
  if constexpr (kMaxOrder > 1) {
    if (order < kMaxOrder) return with_order<Pass, F, T, kMaxOrder - 1>(order, visit);
  }
  using Own = Pass<F, kMaxOrder>;
  using Chosen = std::conditional_t<kIsFlat<F, T, kMaxOrder>, typename Own::Zero, Own>;
  return visit(std::type_identity<Chosen>{});
}

template <class Forward, class Backward, class DoubleBackward, class Visit>
auto with_pass(nonlin_pass pass, Visit visit) {
  if (pass == NONLIN_FORWARD) return visit(std::type_identity<Forward>{});
  if (pass == NONLIN_BACKWARD) return visit(std::type_identity<Backward>{});
  if (pass == NONLIN_BACKWARD_AND_VALUE)
    return visit(std::type_identity<passes::WithValue<Backward, Forward>>{});
  return visit(std::type_identity<DoubleBackward>{});
}

template <class F, class T, class Visit>
auto pointwise(const PassId& id, Visit visit) {
  using namespace passes;
  if constexpr (kHasFromOutput<F, T>) {
    if (id.pass == NONLIN_BACKWARD_FROM_OUTPUT)
      return with_order<BackwardFromOutput, F, T, 3>(id.order, visit);
  }
  if (id.pass == NONLIN_BACKWARD) return with_order<Backward, F, T, 3>(id.order, visit);
  if (id.pass == NONLIN_DOUBLE_BACKWARD)
    return with_order<DoubleBackward, F, T, 2>(id.order, visit);
  if (id.pass == NONLIN_BACKWARD_AND_VALUE)
    return visit(std::type_identity<WithValue<Backward<F, 1>, Forward<F>>>{});
  return visit(std::type_identity<Forward<F>>{});
}

template <class Op, class T, class Visit, class F, class... Others>
auto with_formula(OneOf<F, Others...> /*formulas*/, const PassId& id, int choice, Visit visit) {
  using namespace passes;
  constexpr nonlin_family kFamily = Op::kAbout.family;
  if constexpr (sizeof...(Others) > 0) {
    if (choice > 0) return with_formula<Op, T>(OneOf<Others...>{}, id, choice - 1, visit);
  }
  if constexpr (kFamily == NONLIN_POINTWISE) {
    return pointwise<F, T>(id, visit);
  } else if constexpr (kFamily == NONLIN_GATED) {
    return with_pass<GatedForward<F>, GatedBackward<F>, GatedDoubleBackward<F>>(id.pass, visit);
  } else if constexpr (kFamily == NONLIN_WEIGHTED) {
    using Declared = TensorsOf<Op>;
    return with_pass<WeightedForward<F, Declared>, WeightedBackward<F, Declared>,
                     WeightedDoubleBackward<F, Declared>>(id.pass, visit);
  } else {
    constexpr auto kDerivatives = derivative_passes(kFamily);
    if constexpr (F::kAbout.has_double_backward) {
      using Second = RowPass<F, typename F::DoubleBackward, kDerivatives.second>;
      if (id.pass == kDerivatives.second) return visit(std::type_identity<Second>{});
    }
    using First = RowPass<F, typename F::Backward, kDerivatives.first>;
    if (id.pass == kDerivatives.first) return visit(std::type_identity<First>{});
    return visit(std::type_identity<RowPass<F, typename F::Value, NONLIN_FORWARD>>{});
  }
}

}  // namespace select_detail

// Calls visit(std::type_identity<Pass>{}) with the op's pass in the compute type T.
template <template <class> class Op, class T, class Visit>
auto visit_pass(const PassId& id, Visit visit) {
  using namespace select_detail;
  return with_formula<Op<T>, T>(typename FormulasOf<Op<T>>::Type{}, id, id.choice, visit);
}

// A pass with the call's parameters.
template <class Pass, class T>
NL_FN Pass make_pass(const double* params) {
  T rounded[kMaxParams];
  for (int i = 0; i < kMaxParams; ++i) rounded[i] = static_cast<T>(params[i]);
  return {{}, make_formula<decltype(Pass::f)>(rounded)};
}

}  // namespace nonlin
