// A polynomial that stands in for the oracle over a run of float32 inputs. MPFR takes microseconds
// per input; this takes a fraction of a nanosecond.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "oracle/oracle.h"

namespace proof {

class Piece {
 public:
  // How far it may be from the oracle, in float32 ULP.
  static constexpr double kTolerance = 2e-4;

  // Interpolates between two inputs of one binade. Gives nothing where checks against the oracle
  // fail, as across a kink or the edge of a root's window.
  static std::optional<Piece> fit(const Oracle& oracle, int order, double first, double last);

  [[nodiscard]] bool agrees(double x, const Truth& truth) const;

  // The index of the result with the largest estimated error above `limit` ULP, or -1.
  [[nodiscard]] int64_t worst_above(double limit, const float* x, const float* results,
                                    int64_t count) const;

  static constexpr int kTerms = 7;

  struct Polynomial {
    std::array<double, kTerms> terms;  // Of t = (x - centre) * gain, in [-1, 1].
    double centre;
    double gain;
    double floor;  // The least magnitude whose ULP counts.
  };

 private:
  Polynomial polynomial_{};
  bool linear_ = false;
};

}  // namespace proof
