#pragma once

#include "math/left_exponential.h"
#include "ops/op.h"

namespace nonlin::ops {

// With m = min(x, eps), the left side is alpha_n expm1(m) + (beta - alpha_n) x, and the right side
// x (alpha_p x + beta). The terms can cancel, so errors are bounded in ULP of the largest.
template <class T>
struct Xielu {
  static constexpr Param kParams[] = {
      dimension(-1, "The dimension of the features."),
      factor("beta", 0.5, "The slope of the line that both sides add."),
      factor("eps", -1e-6, "The bound on the exponential's argument from above.")};
  static constexpr About kAbout = {
      .name = "xielu",
      .doc = "The expanded integral of ELU, as in Apertus: a learned parabola and exponential.",
      .formula = "alpha_p x^2 + beta x if x > 0, else alpha_n (expm1(min(x, eps)) - x) + beta x",
      .kinks = "At 0 and at eps the derivatives are those of the left side.",
      .family = NONLIN_WEIGHTED,
      .tensors = takes(kX, weight("alpha_p"), weight("alpha_n")),
      .params = kParams,
      .costly = true,
  };

  T beta;
  T eps;

  NL_FN explicit Xielu(const T* params) : beta(params[1]), eps(params[2]) {}

  template <class V>
  NL_FN V value(V x, V alpha_p, V alpha_n) const {
    const V right = times(times(alpha_p, x) + beta, x);
    const V slope = beta - alpha_n;
    return select(x > 0, right, fma(slope, zero_where(slope == 0, x), alpha_n * expm1(x)));
  }

  // On the left the slope is alpha_n (exp(x) - 1) + beta, with exp(x) as 0 above eps.
  template <class V>
  NL_FN auto gradient(V x, V alpha_p, V alpha_n) const {
    const V minus_one = expm1(x);
    const V left = fma(alpha_n, select(x > eps, V(-1), minus_one), beta);
    return partials(select(x > 0, times(2 * alpha_p, x) + beta, left), flat_where(x <= 0, x * x),
                    flat_where(x > 0, minus_one - x));
  }

  template <class V>
  NL_FN auto hessian(V x, V alpha_p, V alpha_n) const {
    const V curvature = select(x > 0, 2 * alpha_p, alpha_n * exp(x));
    return partials(flat_where(x > eps && x <= 0, curvature), flat_where(x <= 0, 2 * x),
                    flat_where(x > 0, select(x > eps, V(-1), expm1(x))), Flat{}, Flat{}, Flat{});
  }

  // A coefficient of 0 gives 0 even at an infinite x, as the limit does.
  template <class V>
  static NL_FN V times(V coefficient, V x) {
    return zero_where(coefficient == 0, coefficient * x);
  }

  // Both are of min(x, eps), for x <= 0.
  template <class V>
  NL_FN V expm1(V x) const {
    return LeftExponential<T>(1).value(at_most(x, eps));
  }

  template <class V>
  NL_FN V exp(V x) const {
    return LeftExponential<T>(1).derivative(at_most(x, eps));
  }
};

}  // namespace nonlin::ops
