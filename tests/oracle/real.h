// An MPFR number with value semantics, at the thread's working precision.
#pragma once

#include <mpfr.h>

#include <array>
#include <cmath>
#include <compare>

#include "oracle/dtype.h"

namespace proof {

class Real {
 public:
  static constexpr int kMaxPrecision = 1280;

  // Sets the precision of the numbers that this thread makes from now on.
  static void set_precision(int bits) { precision_ = bits < kMaxPrecision ? bits : kMaxPrecision; }

  Real() { reset(); }
  // An infinity becomes a finite number far beyond float64, at which a formula is at its limit.
  Real(double value) : Real() {  // NOLINT(google-explicit-constructor)
    mpfr_set_d(get(), value, MPFR_RNDN);
    tame();
  }
  Real(const Real& other) : Real() { mpfr_set(get(), other.get(), MPFR_RNDN); }
  Real& operator=(const Real& other) {
    if (this != &other) mpfr_set(get(), other.get(), MPFR_RNDN);
    return *this;
  }
  ~Real() = default;

  // Applies an MPFR function, as in Real::of(mpfr_exp, x).
  template <typename Function, typename... Args>
  static Real of(Function function, const Args&... args) {
    Real result;
    function(result.get(), args.get()..., MPFR_RNDN);
    result.tame();
    return result;
  }

  static Real pi() { return of(mpfr_const_pi); }
  static Real decimal(const char* digits) {
    Real result;
    mpfr_set_str(result.get(), digits, 10, MPFR_RNDN);
    return result;
  }

  // What only an infinite input can reach becomes an infinity, or zero, again.
  [[nodiscard]] Wide wide() const {
    if (mpfr_regular_p(get()) && mpfr_get_exp(get()) > kFarExponent - kFarMargin) {
      return mpfr_signbit(get()) ? -kInf : kInf;
    }
    if (mpfr_regular_p(get()) && mpfr_get_exp(get()) < kFarMargin - kFarExponent) return 0;
    return mpfr_get_ld(get(), MPFR_RNDN);
  }

  friend Real operator+(const Real& a, const Real& b) { return of(mpfr_add, a, b); }
  friend Real operator-(const Real& a, const Real& b) { return of(mpfr_sub, a, b); }
  friend Real operator*(const Real& a, const Real& b) { return of(mpfr_mul, a, b); }
  friend Real operator/(const Real& a, const Real& b) { return of(mpfr_div, a, b); }
  friend Real operator-(const Real& a) { return of(mpfr_neg, a); }
  friend std::partial_ordering operator<=>(const Real& a, const Real& b) {
    if (mpfr_unordered_p(a.get(), b.get()) != 0) return std::partial_ordering::unordered;
    return mpfr_cmp(a.get(), b.get()) <=> 0;
  }

 private:
  static constexpr int kFarExponent = 4000;
  static constexpr int kFarMargin = 1200;  // More than any float64 factor can take away.

  mpfr_ptr get() { return &number_; }
  [[nodiscard]] mpfr_srcptr get() const { return &number_; }
  void reset() { mpfr_custom_init_set(get(), MPFR_ZERO_KIND, 0, precision_, limbs_.data()); }
  void tame() {
    if (mpfr_inf_p(get())) {
      mpfr_set_si_2exp(get(), mpfr_signbit(get()) ? -1 : 1, kFarExponent, MPFR_RNDN);
    }
  }

  static inline thread_local int precision_ = 128;
  __mpfr_struct number_;
  std::array<mp_limb_t, kMaxPrecision / GMP_NUMB_BITS> limbs_;  // In place: no allocation.
};

}  // namespace proof
