// The true values and derivatives of one op, at one dtype and setting of its parameters.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <unordered_map>
#include <vector>

#include "oracle/definitions.h"
#include "oracle/truth.h"

namespace proof {

// The value, then the derivatives by order.
using Jet = std::array<Truth, kMaxOrder + 1>;

// Of an op of several inputs.
struct Partials {
  static constexpr size_t kMaxInputs = 5;

  Truth value;
  std::array<Truth, kMaxInputs> first;
  std::array<std::array<Truth, kMaxInputs>, kMaxInputs> second;
};

class Oracle {
 public:
  Oracle(const Definition& definition, Params params);

  [[nodiscard]] const Definition& definition() const { return definition_; }
  [[nodiscard]] const Params& params() const { return params_; }
  [[nodiscard]] Dtype dtype() const { return params_.dtype; }
  [[nodiscard]] double unit() const { return unit_; }
  [[nodiscard]] bool invertible() const;

  // The points other than 0 where the derivative of this order changes sign.
  [[nodiscard]] const std::vector<double>& roots(int order) const { return roots_[order]; }
  // The least magnitude whose ULP counts at x: nonzero only in the window around a root.
  [[nodiscard]] double floor(double x, int order) const;

  // Thread-safe.
  [[nodiscard]] Jet evaluate(double x) const;

  // These remember their results.
  const Jet& at(double x);
  const Jet& at_output(double y);  // Unspecified where no input gives y.

  // At (x, weights...), (gate, up) or (gate, up, weight).
  Partials partials(std::span<const double> at);

  // A row op's result.
  [[nodiscard]] std::vector<Truth> row(std::span<const double> x) const;
  [[nodiscard]] Truth log_sum_exp(std::span<const double> x) const;

 private:
  void set_precision(double x, int extra_bits = 0) const;
  [[nodiscard]] Jet jet(const Real& x) const;
  void find_roots();
  Partials gated(double gate, double up);
  Partials weighted_gate(double gate, double up, double weight);
  [[nodiscard]] Partials weighted(std::span<const double> at) const;

  const Definition& definition_;
  Params params_;
  double unit_;
  std::array<std::vector<double>, kMaxOrder + 1> roots_;
  std::unordered_map<uint64_t, Jet> by_input_;
  std::unordered_map<uint64_t, Jet> by_output_;
  std::map<std::array<uint64_t, Partials::kMaxInputs>, Partials> by_inputs_;
};

}  // namespace proof
