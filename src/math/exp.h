// The exponential, by the usual range reduction. With n = round(t / ln 2) and r = t - n ln 2,
//
//   exp(t) = 2^n exp(r),  where |r| <= ln(2) / 2 and exp(r) - 1 is a polynomial.
//
// A tail such as x exp(x) is still a normal number where exp(x) alone has underflowed. So these
// routines return a scaled exponential, 2^bits exp(t), and a formula unscales in its last step.
// That needs no branch, and the one rounding into the subnormals comes last. Below, "scaled" means
// that the whole expression is multiplied by 2^bits.
#pragma once

#include "lanes/scalar_unit.h"
#include "math/fits.h"

namespace nonlin {

inline constexpr double kLn2 = 0.6931471805599453;
inline constexpr double kLog2E = 1.4426950408889634;

// The power of two that an exponential is scaled by, and the constants that follow from it.
template <class T>
struct Scaling {
  T factor;   // 2^bits
  T inverse;  // 2^-bits
  // 1.5 * 2^mantissa_bits + bias + bits. Adding it to t / ln 2 rounds that to the integer n, and
  // leaves the exponent field of 2^(n + bits) in the sum's low bits.
  T shifter;
  // Callers clamp t to this. There gain * exp(t), even times 2^22, rounds to zero.
  T cutoff;

  // Scales up, for results of the form gain * exp(t) with t <= 0 and |gain| <= 2^80.
  NL_FN constexpr explicit Scaling(T gain = 1)
      : Scaling(bounded(exponent_of(gain) + (Format<T>::kSingle ? 48 : 84)), Bits{}) {}

  static NL_FN constexpr Scaling none() { return {0, Bits{}}; }

  // Scales down, for gain * exp(t) with t >= 0, so that exp(t) does not overflow before the result
  // does. The cutoff is then an upper bound on t, at which the result overflows.
  static NL_FN constexpr Scaling for_growth(T gain) {
    const int bits = exponent_of(gain) < 2 ? exponent_of(gain) - 2 : 0;
    Scaling scaling(bits, Bits{});
    scaling.cutoff = static_cast<T>(kBias - bits) * static_cast<T>(kLn2);
    return scaling;
  }

  // For dividing by exp(t) with t >= 0. It scales down by as much as this one scales up.
  NL_FN constexpr Scaling for_reciprocal() const { return for_growth(4 * inverse); }
  static NL_FN constexpr Scaling for_divisor() { return Scaling().for_reciprocal(); }

  // v * gain * 2^-bits, for a gain up to the constructor's. A small gain is applied first, since
  // gain * 2^-bits might underflow.
  template <class V>
  NL_FN V unscale(V v, T gain = 1) const {
    const bool small = -1 < gain && gain < 1;
    return v * (small ? gain : 1) * ((small ? 1 : gain) * inverse);
  }

 private:
  struct Bits {};
  static constexpr int kBias = Format<T>::kBias;

  static NL_FN constexpr int bounded(int bits) {
    return bits < 0 ? 0 : bits > kBias - 8 ? kBias - 8 : bits;
  }

  NL_FN constexpr Scaling(int bits, Bits /*tag*/)
      : factor(power_of_two<T>(bits)),
        inverse(power_of_two<T>(-bits)),
        shifter(3 * power_of_two<T>(Format<T>::kMantissaBits - 1) + static_cast<T>(kBias + bits)),
        cutoff(static_cast<T>(2 - kBias - bits) * static_cast<T>(kLn2)) {}
};

// A scaled exp(t), as power * (1 + fraction). The parts are kept apart so that a formula can fold
// its own next step into the last rounding.
template <class V>
struct Exponential {
  V power;       // 2^(n + bits)
  V fraction;    // exp(r) - 1
  V exp_r;       // 1 + fraction, in as few operations
  V r_over_ln2;  // A fast-math unit takes exp(r) as 2 to this power.

  // v exp(r) = v + v * fraction, in one rounding.
  NL_FN V times_exp_r(V v) const {
    if constexpr (kIsFastMath<V>) {
      return v * fast_exp2(r_over_ln2);
    } else {
      return fma(fraction, v, v);
    }
  }

  // Scaled exp(t), to about 1 ULP; on a fast-math unit, 3 + |t| ULP.
  NL_FN V value() const { return times_exp_r(power); }

  // Scaled exp(t) + v, without rounding exp(t) first. v must be scaled already.
  NL_FN V plus(V v) const {
    if constexpr (kIsFastMath<V>) {
      return fma(fast_exp2(r_over_ln2), power, v);
    } else {
      return fma(fraction, power, v) + power;
    }
  }

  // The same in one operation less. It rounds exp(r), which adds up to 1 ULP. Only float32 does
  // so, as there every input is checked.
  NL_FN V rough_plus(V v) const {
    if constexpr (kIsFastMath<V> || !kIsSingle<V>) {
      return plus(v);
    } else {
      return fma(exp_r, power, v);
    }
  }

  // Scaled v exp(t). It rounds once, as v * power is exact.
  NL_FN V times(V v) const { return times_exp_r(v * power); }

  // Scaled v exp(t) / divisor. Dividing first lets the division overlap with the polynomial.
  NL_FN V times_ratio(V v, V divisor) const { return times_exp_r(v * power / divisor); }

  // Scaled exp(t) - 1, as 2^n (exp(r) - 1) + (2^n - 1), to about 1 ULP for t <= 0. Near t = 0, n is
  // 0 and nothing cancels.
  NL_FN V minus_one(const Scaling<ElementOf<V>>& scaling) const {
    return fma(fraction, power, power - scaling.factor);
  }
};

namespace exp_detail {

// ln 2 in two parts (Cody and Waite). The first has few bits, so its product with n is exact.
template <class T>
inline constexpr T kLn2High = by_precision<T>(0x1.62e4p-1, 0x1.62e42fee00000p-1);
template <class T>
inline constexpr T kLn2Low = by_precision<T>(1.4286068203094173e-06, 1.9082149292705877e-10);

// The parts of 2^(n + bits) exp(r), from shifted = n + shifter and |r| <= ln(2) / 2.
template <class V>
NL_FN Exponential<V> assemble(V shifted, V r, V r_over_ln2) {
  const V fit = expm1_fit(r);
  return {mantissa_as_exponent(shifted), fma(r * r, fit, r), polynomial(r, 1, 1, fit), r_over_ln2};
}

}  // namespace exp_detail

// Scaled exp(t) 2^-k, where `shifter` is a Scaling's shifter minus the integer k.
// For |t| < 2^11 and cutoff <= t - k ln 2 <= 1.
template <class V, class T = ElementOf<V>>
NL_FN Exponential<V> exponential_shifted(V t, V shifter) {
  using namespace exp_detail;
  const V shifted = fma(t, kLog2E, shifter);
  const V n = shifted - shifter;
  return assemble(shifted, fnma(n, kLn2Low<T>, fnma(n, kLn2High<T>, t)), fma(t, kLog2E, -n));
}

// Scaled exp(t), for cutoff <= t <= 1; or for t up to the cutoff of a Scaling that scales down.
template <class V, class T = ElementOf<V>>
NL_FN Exponential<V> exponential(V t, const Scaling<T>& scaling) {
  return exponential_shifted(t, V(scaling.shifter));
}

// The same with ln 2 in one part, which saves an operation. It adds |t| / 20 ULP in float32, and
// |t| / 3 in float64.
template <class V, class T = ElementOf<V>>
NL_FN Exponential<V> rough_exponential(V t, const Scaling<T>& scaling) {
  const V shifted = fma(t, kLog2E, scaling.shifter);
  const V n = shifted - scaling.shifter;
  return exp_detail::assemble(shifted, fnma(n, kLn2, t), fma(t, kLog2E, -n));
}

// Scaled exp(t) - 1, for cutoff <= t <= 1. The rough form is enough: where |t| is large, exp(t) is
// negligible beside 1.
template <class V, class T = ElementOf<V>>
NL_FN V exponential_minus_one(V t, const Scaling<T>& scaling) {
  return rough_exponential(t, scaling).minus_one(scaling);
}

// Scaled exp(a b), with a b in the range of `exponential`. The product goes into r = a b - n ln 2
// through an fma. Rounding it first would cost |a b| / 2 ULP, which only a fast-math unit accepts.
template <class V, class T = ElementOf<V>>
NL_FN Exponential<V> exponential_of_product(V a, V b, const Scaling<T>& scaling) {
  using namespace exp_detail;
  const V shifted = fma(a, b * kLog2E, scaling.shifter);
  const V n = shifted - scaling.shifter;
  return assemble(shifted, fnma(n, kLn2Low<T>, fma(a, b, n * -kLn2High<T>)),
                  fma(a, b * kLog2E, -n));
}

// dividend / divisor as high + low, where low is the rounding error of high.
template <class T>
struct Quotient {
  T high;
  T low;

  NL_FN Quotient(T dividend, T divisor)
      : high(dividend / divisor), low(ScalarUnit<T>::fnma(high, divisor, dividend) / divisor) {}
};

// Scaled exp(a (b.high + b.low)), for |a b.low| < 2^-11.
template <class V, class T = ElementOf<V>>
NL_FN Exponential<V> exponential_of_product(V a, Quotient<T> b, const Scaling<T>& scaling) {
  using namespace exp_detail;
  const V low = b.low;
  const V high = b.high;
  const V shifted = fma(a, high * kLog2E, scaling.shifter);
  const V n = shifted - scaling.shifter;
  return assemble(shifted, fma(a, high, n * -kLn2High<T>) + fnma(n, kLn2Low<T>, a * low),
                  fma(a, high * kLog2E, -n));
}

}  // namespace nonlin
