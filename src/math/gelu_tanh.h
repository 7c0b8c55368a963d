// The tanh form of GELU, f(x) = x (1 + tanh(u / 2)) / 2, and its derivatives. Here
//
//   u = sqrt(8 / pi) (x + 0.044715 x^3) = c3 x (c + x^2),  with c = 1 / 0.044715.
//
// 1 + tanh cancels for x < 0, so this uses f = x s(u), for the logistic function s. Below, u and
// its derivatives are taken at a = |x|, and e = exp(-u).
#pragma once

#include "math/logistic.h"

namespace nonlin {

template <class T>
struct GeluTanh {
  // s(u) = 1 - s(-u) gives f = max(x, 0) - a / (1 + exp(u)) on both sides.
  template <class V>
  NL_FN V value(V x) const {
    const Cubic<V> u(x);
    return fnma(ordinary_quotient(u.a, u.one_plus_exp()), kDivisorScale, at_least(x, 0));
  }

  template <int kOrder, class V>
  NL_FN V derivative(V x) const {
    const Cubic<V> u(x);
    const Logistic<V> s = u.logistic();
    const V slope = u.slope();
    const V x_curvature = u.a * u.a * (6 * kC3);  // a u''
    if constexpr (kOrder == 1) {
      // f'(-a) = (1 - a u' + a u' / d) / d with d = 1 + exp(u), and f'(a) = 1 - f'(-a).
      const V divisor = u.one_plus_exp();
      const V numerator =
          u.minus_x_slope(ordinary_quotient(u.a, divisor) * (slope * kDivisorScale)) + 1;
      const V on_left = ordinary_quotient(numerator, divisor) * kDivisorScale;
      return if_negative(x, on_left, 1 - on_left);
    } else if constexpr (kOrder == 2) {
      // f'' = (2 u' + a u'') s' + a u'^2 s''
      //     = e (u' (2 - a u') + a u'' + (u' (2 + a u') + a u'') e) / (1 + e)^3.
      const V constant_term = fma(slope, u.minus_x_slope(2), x_curvature);
      const V linear_term = fnma(slope, u.minus_x_slope(-2), x_curvature);
      return s.template rational<3>(fma(s.e, linear_term, constant_term));
    } else {
      // f'''(a) = p s' + q s'' + r s''' = s' (p + q t + r - 6 r s'), with t = (e - 1) / (e + 1),
      // p = 3 u'' + a u''', q = 3 u' (u' + a u'') and r = a u'^3. It is odd in x.
      // `near` and `far` are both p + q t + r. For a >= 1, q t cancels against r, so `far` writes
      // t = 2 e / (1 + e) - 1 and forms p - q + r with fused operations.
      const V p = u.a * (24 * kC3);
      const V q = 3 * slope * (slope + x_curvature);
      const V r = -u.minus_x_slope(0) * slope * slope;
      const V inverse = 1 / (1 + s.e);
      const V r_term = -6 * s.e * inverse * inverse * r;
      const V near = fma(q, s.e_minus_one() * inverse, p + r);
      const V far = fma(2 * q, s.e * inverse,
                        fnma(slope, fma(slope, u.minus_x_slope(3), 3 * x_curvature), p));
      return times_sign(s.template rational<2>(select(u.a < 1, near, far) + r_term), x);
    }
  }

 private:
  static constexpr T kC3 = static_cast<T>(0.07135481627260025);
  // a is clamped to this. Past it even a u'^3 s''' rounds to zero.
  static constexpr T kCutoff = by_precision<T>(11.2, 21.7);
  // The scaling of 1 + exp(u), as scalars: device code cannot read a constant struct.
  static constexpr T kDivisorScale = Scaling<T>::for_divisor().factor;
  static constexpr T kShifter = Scaling<T>::for_divisor().shifter;

  // u, reduced to n ln 2 + r for the exponential. exp(u) magnifies a relative error in u by u,
  // which passes 100, so u is never rounded. Instead r = c3 (a (c + a^2) - n step), with
  // step = ln(2) / c3, and c + a^2 and the step each in two parts.
  template <class V>
  struct Cubic {
    // The high parts. kC is a multiple of the ULP of `sum`, so that kC - sum is exact, and kStep
    // has few bits, so that n kStep is exact.
    static constexpr T kC = by_precision<T>(0x1.65d26p+4, 0x1.65d25edd9ed80p+4);
    static constexpr T kStep = by_precision<T>(0x1.36dap+3, 0x1.36d9d56d77800p+3);
    // The low parts, times c3.
    static constexpr T kCLow = by_precision<T>(-7.718792900833383e-08, 5.043418875702549e-16);
    static constexpr T kStepLow = by_precision<T>(-1.4485099988552706e-06, -9.271638518322508e-14);

    V a;
    V sum;      // kC + a^2, rounded
    V sum_low;  // Its rounding error
    V shifted;  // n + kShifter
    V n;
    V r;

    NL_FN explicit Cubic(V x)
        : a(at_most(abs(x), kCutoff)),
          sum(fma(a, a, kC)),
          sum_low(fma(a, a, kC - sum)),
          shifted(fma(a * (kC3 * kLog2E), sum, kShifter)),
          n(shifted - kShifter),
          r(fma(fma(a, sum, n * -kStep), kC3, fma(a, fma(sum_low, kC3, kCLow), n * -kStepLow))) {}

    // r / ln 2 for a fast-math unit, within 2^-22 u. That meets the bounds on every 16-bit input.
    NL_FN V r_over_ln2() const { return fma(a * (kC3 * kLog2E), sum, -n); }

    // 1 + exp(u), times kDivisorScale.
    NL_FN V one_plus_exp() const {
      return exp_detail::assemble(shifted, r, r_over_ln2()).rough_plus(kDivisorScale);
    }

    // The logistic function at u, from exp(-u) = 2^-n exp(-r).
    NL_FN Logistic<V> logistic() const {
      constexpr Scaling<T> kScaling;
      return {exp_detail::assemble(kScaling.shifter - n, -r, -r_over_ln2()), kScaling};
    }

    // u' = c3 (c + 3 a^2).
    NL_FN V slope() const {
      if constexpr (kIsFastMath<V>) {
        return fma(sum, 3 * kC3, -2 * kC3 * kC);
      } else {
        return slope_high() + slope_low();
      }
    }

    // u' in two parts. As 3 c3 is near 1/4, the high part is sum / 4 - 4, which is exact. The low
    // part is the remainder, (3 c3 - 1/4) a^2 plus a constant, and at most a sixth as large.
    NL_FN V slope_high() const { return fma(sum, 0.25, -4); }
    NL_FN V slope_low() const {
      constexpr T kAtZero = by_precision<T>(0.004803850609636962, 0.004804121046635979);
      return fma(a * -0.03593555118219925, a, fma(sum_low, 0.25, kAtZero));
    }

    // k - a u', without rounding u' first: it cancels near the derivatives' roots.
    NL_FN V minus_x_slope(V k) const {
      if constexpr (kIsFastMath<V>) {
        return fnma(a, slope(), k);
      } else {
        return fnma(a, slope_high(), fnma(a, slope_low(), k));
      }
    }
  };
};

}  // namespace nonlin
