#include "harness/expected.h"

#include <algorithm>
#include <iomanip>
#include <sstream>

#include "harness/bounds.h"

namespace proof {
namespace {

using Values = std::vector<double>;

// A shape, seen as (outer, length, inner) around one axis.
struct Axis {
  Axis(const Call& call, const Shape& shape) {
    if (shape.empty() || !call.variant.has_dim()) return;
    const auto axis = static_cast<ptrdiff_t>(call.variant.axis(shape.size()));
    length = shape[axis];
    inner = count({shape.begin() + axis + 1, shape.end()});
    outer = count({shape.begin(), shape.begin() + axis});
  }

  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

class Model {
 public:
  Model(const Call& call, Oracle& oracle)
      : call_(call),
        oracle_(oracle),
        dtype_(call.data().dtype),
        axis_(call, call.data().shape),
        arity_(call.variant.op->passes[NONLIN_FORWARD]->num_inputs) {
    for (const Tensor& input : call.inputs) in_.push_back(input ? input.values() : Values());
    for (size_t k = 0; k < call.outputs.size(); ++k) {
      const Tensor& output = call.outputs[k];
      out_.push_back({std::vector<Truth>((output ? output : call.data()).size()), 0});
    }
  }

  std::vector<Expected> build() {
    const int family = call_.variant.op->family;
    if (family == NONLIN_POINTWISE) {
      pointwise();
    } else if (!is_elementwise(call_.variant.op)) {
      rows();
    } else {
      several_operands();
    }
    return out_;
  }

 private:
  // Where an operand of one element stands: in which input of the forward pass, and at what index.
  struct Operand {
    size_t input;
    int64_t index;
  };

  [[nodiscard]] bool forward() const { return call_.pass.kind == NONLIN_FORWARD; }
  [[nodiscard]] const Values& primal(size_t k) const { return in_[in_.size() - arity_ + k]; }
  [[nodiscard]] const Values& grad() const { return in_[in_.size() - arity_ - 1]; }

  [[nodiscard]] Truth by(const Truth& factor, const Values& multiplier, int64_t i) const {
    return multiplier.empty() ? Truth{} : times(factor, multiplier[i], dtype_);
  }

  [[nodiscard]] double factor() const {
    const auto all_ones = [](const Values& values) {
      return std::ranges::all_of(values, [](double value) { return value == 1; });
    };
    const bool plain =
        oracle_.definition().up == nullptr &&
        std::all_of(in_.begin(), in_.end() - static_cast<ptrdiff_t>(arity_), all_ones);
    return plain ? 1 : kProductFactor;
  }

  [[nodiscard]] double bound(int order) const {
    return error_bound(call_.variant, dtype_, order) * factor();
  }

  void pointwise() {
    const Pass pass = call_.pass;
    const int order = forward() ? 0 : pass.order;
    out_[0].bound = bound(order);
    if (pass.is_double()) out_[1].bound = bound(order + 1);
    for (int64_t i = 0; i < std::ssize(primal(0)); ++i) {
      const double x = primal(0)[i];
      const Jet& jet = pass.from_output() ? oracle_.at_output(x) : oracle_.at(x);
      out_[0].elements[i] = forward() ? jet[0] : by(jet[order], in_[0], i);
      if (!pass.is_double()) continue;
      Truth next = jet[order + 1];
      if (pass.from_output() && !next.flat) {  // By y, not by x.
        next.open = next.open || jet[1].value == 0;
        next.value /= jet[1].value;
        next.magnitude /= std::abs(jet[1].value);
      }
      out_[1].elements[i] = by(by(next, grad(), i), in_[0], i);
    }
  }

  [[nodiscard]] std::vector<Operand> operands(int64_t i) const {
    if (arity_ == 1) {  // The first half along the axis is `up`, the second is the gate.
      const int64_t half = axis_.length / 2 * axis_.inner;
      const int64_t up = i / half * 2 * half + i % half;
      return {{0, up + half}, {0, up}};
    }
    std::vector<Operand> all;
    for (size_t k = 0; k < arity_; ++k) {
      const bool weight =
          call_.variant.op->passes[NONLIN_FORWARD]->inputs[k].role == NONLIN_ROLE_WEIGHT;
      all.push_back({k, !weight ? i : primal(k).size() == 1 ? 0 : i / axis_.inner % axis_.length});
    }
    return all;
  }

  void several_operands() {
    const bool twice = call_.pass.is_double();
    const bool is_weighted_gate = oracle_.definition().up != nullptr && arity_ == 3;
    const auto add = [&](size_t output, int64_t index, const Truth& term) {
      if (!call_.outputs[output]) return;
      Truth& sum = out_[output].elements[index];
      // Terms that overflow to both sides are infinities, whose sum is NaN.
      const Wide max = format(compute_type(dtype_)).max;
      const bool clash =
          std::min(sum.value, term.value) < -max && std::max(sum.value, term.value) > max;
      // A weighted gate has several terms that grow with the gate. One that overflows stays
      // infinite, even where the next would cancel it.
      const bool sticks = is_weighted_gate && twice && sum.value * term.value < 0 &&
                          std::max(std::abs(sum.value), std::abs(term.value)) > max;
      sum = (clash || sticks) && std::isfinite(sum.value + term.value) ? Truth::unspecified()
                                                                       : sum + term;
    };
    for (int64_t i = 0; i < std::ssize(primal(0)) / (arity_ == 1 ? 2 : 1); ++i) {
      const auto at = operands(i);
      Values point;
      for (const Operand& operand : at) point.push_back(primal(operand.input)[operand.index]);
      const Partials p = oracle_.partials(point);
      if (forward()) add(0, i, p.value);
      for (size_t a = 0; a < at.size() && !forward(); ++a) {
        if (!twice) {
          add(at[a].input, at[a].index, by(p.first[a], grad(), i));
          continue;
        }
        const Values& cotangent = in_[at[a].input];
        add(0, i, by(p.first[a], cotangent, at[a].index));
        for (size_t b = 0; b < at.size(); ++b) {
          add(1 + at[b].input, at[b].index,
              by(by(p.second[a][b], grad(), i), cotangent, at[a].index));
        }
      }
    }
    for (size_t k = 0; k < out_.size(); ++k) {
      out_[k].bound = bound(forward() ? 0 : twice && k > 0 ? 2 : 1);
      if (call_.output_arguments()[k].role == NONLIN_ROLE_WEIGHT && call_.outputs[k]) finish_sum(k);
    }
  }

  void finish_sum(size_t k) {
    const Tensor& output = call_.outputs[k];
    const Values old = output.values();
    const bool narrow = is_16_bit(output.dtype);
    // The terms of a curved op's double backward are second derivatives, with their own bound.
    const double bound = oracle_.definition().curved && call_.pass.is_double()
                             ? error_bound(call_.variant, compute_type(dtype_), 2) * factor()
                             : kWeightSumBound;
    out_[k].bound = narrow ? 0.5 : bound;
    for (size_t i = 0; i < old.size(); ++i) {
      Truth& sum = out_[k].elements[i];
      sum = times(sum, call_.scale, dtype_);
      if (call_.accumulate) sum = sum + Truth::of(old[i]);
      if (narrow && std::isfinite(sum.magnitude)) {  // A float32 sum, rounded once.
        sum.slack += bound * ulp(sum.magnitude, Dtype::kFloat32);
        sum.magnitude = std::abs(sum.value) + sum.slack;
      }
    }
  }

  // The derivatives of one row, from its output y, which is the last input.
  [[nodiscard]] std::vector<std::vector<Truth>> row_derivatives(
      const std::vector<Values>& in) const {
    const RowForm form = oracle_.definition().row;
    const Values& y = in.back();
    const Values& g = in[in.size() - 2];
    const Values& first = in[0];  // In a double backward, the cotangent.
    const auto p = [&](size_t i) { return form.logarithm ? std::exp(Wide{y[i]}) : y[i]; };
    const auto mul = [&](const Truth& a, Wide b) { return times(a, b, dtype_); };
    const bool twice = call_.pass.is_double();
    std::vector<std::vector<Truth>> out(out_.size(), std::vector<Truth>(y.size()));
    if (first.empty()) return out;

    Truth g_sum;
    Truth first_sum;
    for (size_t i = 0; i < y.size(); ++i) {
      g_sum = g_sum + (form.logarithm ? Truth::of(g[i]) : mul(Truth::of(p(i)), g[i]));
      first_sum = first_sum + mul(Truth::of(p(i)), first[i]);
    }
    for (size_t i = 0; i < y.size(); ++i) {
      const Truth centred = Truth::of(first[i]) + mul(first_sum, -1);
      if (!form.logarithm) {
        out[0][i] = mul(centred, form.sign * p(i));
        if (!twice) continue;
        out[1][i] = mul(Truth::of(g[i]) + mul(g_sum, -1), form.sign * first[i]) +
                    mul(first_sum, -form.sign * g[i]);
      } else {
        Truth share = mul(g_sum, -p(i));
        share.slack += g_sum.magnitude * format(compute_type(dtype_)).min_normal;
        out[0][i] = twice ? centred : Truth::of(g[i]) + share;
        if (twice) out[1][i] = mul(share, first[i]);
      }
    }
    return out;
  }

  // Of one row, with the inputs (grad_grad, grad, x) or the last few of those.
  [[nodiscard]] std::vector<std::vector<Truth>> reduction(const std::vector<Values>& in) const {
    if (forward()) return {{oracle_.log_sum_exp(in.back())}};
    const std::vector<Truth> p = oracle_.row(in.back());
    const double g = in[in.size() - 2][0];
    const auto mul = [&](const Truth& a, Wide b) { return times(a, b, dtype_); };
    std::vector<Truth> d_x(p.size());
    if (!call_.pass.is_double()) {
      std::ranges::transform(p, d_x.begin(), [&](const Truth& each) { return mul(each, g); });
      return {d_x};
    }
    const Values& gg = in[0];
    Truth d_grad;
    for (size_t i = 0; i < gg.size(); ++i) d_grad = d_grad + mul(p[i], gg[i]);
    for (size_t i = 0; i < gg.size(); ++i) {
      Truth centred = Truth::of(gg[i]) + mul(d_grad, -1);
      const Wide underflow = centred.magnitude * format(compute_type(dtype_)).min_normal;
      centred = mul(centred, p[i].value);
      centred.slack += underflow;
      d_x[i] = mul(centred, g);
    }
    return {{d_grad}, d_x};
  }

  void rows() {
    for (size_t k = 0; k < out_.size(); ++k) {
      const Dtype dtype = call_.outputs[k] ? call_.outputs[k].dtype : dtype_;
      out_[k].bound = row_bound(dtype) * (forward() ? 1 : kProductFactor);
    }
    const bool reduces = call_.variant.op->family == NONLIN_REDUCTION;
    for (int64_t row = 0; row < axis_.outer * axis_.inner; ++row) {
      // Where a tensor of this role has the row's elements.
      const auto places = [&](const nonlin_argument& argument) {
        if (argument.role == NONLIN_ROLE_ROW) return Shape{row};
        Shape all(axis_.length);
        for (int64_t i = 0; i < axis_.length; ++i)
          all[i] = (row / axis_.inner * axis_.length + i) * axis_.inner + row % axis_.inner;
        return all;
      };
      std::vector<Values> in(in_.size());
      for (size_t k = 0; k < in.size(); ++k) {
        if (in_[k].empty()) continue;
        for (const int64_t at : places(call_.input_arguments()[k])) in[k].push_back(in_[k][at]);
      }
      const auto out = reduces     ? reduction(in)
                       : forward() ? std::vector(1, oracle_.row(in[0]))
                                   : row_derivatives(in);
      for (size_t k = 0; k < out.size(); ++k) {
        if (!call_.outputs[k]) continue;
        const Shape at = places(call_.output_arguments()[k]);
        for (size_t i = 0; i < at.size(); ++i) out_[k].elements[at[i]] = out[k][i];
      }
    }
  }

  const Call& call_;
  Oracle& oracle_;
  Dtype dtype_;
  Axis axis_;
  size_t arity_;  // The count of the forward pass's inputs.
  std::vector<Values> in_;
  std::vector<Expected> out_;
};

}  // namespace

std::vector<Expected> expected_outputs(const Call& call, Oracle& oracle) {
  if (call.pass.kind != NONLIN_BACKWARD_AND_VALUE) return Model(call, oracle).build();
  const auto [backward, forward] = call.backward_and_forward();
  std::vector<Expected> all = Model(backward, oracle).build();
  all.push_back(Model(forward, oracle).build()[0]);
  return all;
}

std::string errors_of(const Call& call, Oracle& oracle) {
  const Call before = call.copy();
  const std::vector<Expected> expected = expected_outputs(call, oracle);
  run(call);

  std::ostringstream text;
  text << std::setprecision(17);
  for (size_t k = 0; k < expected.size(); ++k) {
    const Tensor& output = call.outputs[k];
    if (!output) continue;
    const Values results = output.values();
    Values errors(results.size());
    for (size_t i = 0; i < results.size(); ++i) {
      errors[i] = ulp_error(results[i], expected[k].elements[i], output.dtype);
    }
    const double bound = expected[k].bound;
    const auto wrong = std::ranges::count_if(errors, [&](double e) { return !(e <= bound); });
    if (wrong == 0) continue;
    const auto i = std::ranges::max_element(errors) - errors.begin();
    text << call.output_arguments()[k].name << "[" << i << "] is " << results[i] << ", not "
         << expected[k].elements[i].value << ": " << errors[i] << " ULP, past " << bound << " ("
         << wrong << " of " << results.size() << " are)\n";
    for (size_t n = 0; n < before.inputs.size(); ++n) {
      const Tensor& input = before.inputs[n];
      if (!input || (input.size() != output.size() && input.size() != 1)) continue;
      text << "  at " << call.input_arguments()[n].name << " = "
           << input.values()[input.size() == 1 ? 0 : i] << "\n";
    }
  }
  return text.tellp() > 0 ? call.describe() + text.str() : "";
}

}  // namespace proof
