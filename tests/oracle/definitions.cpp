// The textbook definition of every op. Derivatives follow from the series.
//
// A comparison decides which piece owns a kink. It is false for a NaN, which so falls to the last
// piece: never a flat one.
#include "oracle/definitions.h"

#include <algorithm>
#include <stdexcept>

namespace proof {
namespace {

using S = Series;
using X = const Series&;
using W = std::span<const Series>;
using P = const Params&;

S identity(X x, P /*unused*/) { return x; }
S clamp(X x, X low, X high) { return x <= low ? low : x >= high ? high : x; }
S shrink(X x, X lambd) { return abs(x) <= lambd ? 0 : x < 0 ? x + lambd : x - lambd; }
S leaky(X x, X slope) { return x > 0 ? x : slope * x; }
S relu(X x, P /*unused*/) { return x <= 0 ? 0 : x; }
S root(const Real& x) { return Real::of(mpfr_sqrt, x); }

// These two take the form in which nothing overflows or cancels.
S sigmoid(X x) {
  const S e = exp(-abs(x));
  return (x < 0 ? e : 1) / (1 + e);
}
S softplus(X x) {
  if (abs(x) <= 0) return x / 2 + log(exp(x / 2) + exp(-x / 2));  // Its odd terms cancel exactly.
  return (x < 0 ? 0 : x) + log1p(exp(-abs(x)));
}

S logistic(X x, P /*unused*/) { return sigmoid(x); }
S silu(X x, P /*unused*/) { return x * sigmoid(x); }
S atanh(X y) { return Real::of(mpfr_atanh, y.value()); }

S gelu(X x, P p) {
  if (p.raw("approximate") == 0) return x * erfc(-x / root(2)) / 2;
  const S u = root(2 / Real::pi()) * (x + S(Real(44715) / 1e6) * x * x * x);
  return x * sigmoid(2 * u);  // (1 + tanh u) / 2
}

S selu_scale() { return Real::decimal("1.0507009873554804934193349852946"); }
S selu_alpha() { return Real::decimal("1.6732632423543772848170429916717"); }

std::vector<Definition> piecewise_ops() {
  return {
      {.name = "threshold",
       .value = [](X x, P p) -> S { return x <= p.point("threshold") ? p.point("value") : x; },
       .inverse = identity,
       .invertible = [](P p) { return p.point("value") <= p.point("threshold"); },
       .exact = true,
       .settings = {{{"threshold", 0.3}, {"value", -2.1}},
                    {{"threshold", -1}, {"value", 5}},
                    {{"threshold", -kInf}, {"value", 0}}}},
      {.name = "relu", .value = relu, .inverse = identity, .exact = true},
      {.name = "relu6",
       .value = [](X x, P) { return clamp(x, 0, 6); },
       .inverse = identity,
       .exact = true},
      {.name = "hardtanh",
       .value = [](X x, P p) { return clamp(x, p.point("min_val"), p.point("max_val")); },
       .inverse = identity,
       .exact = true,
       .settings = {{{"min_val", -0.3}, {"max_val", 2.7}}, {{"min_val", 0}, {"max_val", kInf}}},
       .refused = {{{"min_val", 2}, {"max_val", 1}}}},
      {.name = "leaky_relu",
       .value = [](X x, P p) { return leaky(x, p.scale("negative_slope")); },
       .inverse = identity,  // Any input on the same side has the same derivatives.
       .invertible = [](P p) { return p.raw("negative_slope") >= 0; },
       .settings = {{{"negative_slope", 2.3}}, {{"negative_slope", -0.5}}}},
      {.name = "hardshrink",
       .value = [](X x, P p) -> S { return abs(x) <= p.point("lambd") ? 0 : x; },
       .inverse = identity,
       .exact = true,
       .settings = {{{"lambd", 0.3}}, {{"lambd", 0}}, {{"lambd", kInf}}}},
      {.name = "softshrink",
       .value = [](X x, P p) { return shrink(x, p.point("lambd")); },
       .inverse = [](X y, P p) { return abs(y) > 0 ? y + y / abs(y) * 2 * p.point("lambd") : y; },
       .settings = {{{"lambd", 0.3}}, {{"lambd", 0}}, {{"lambd", 1000}}},
       .refused = {{{"lambd", -0.5}}}},
      {.name = "hardsigmoid",
       .value = [](X x, P) { return (clamp(x, -3, 3) + 3) / 6; },
       .inverse = [](X y, P) { return 6 * y - 3; }},
      {.name = "hardswish",
       .value = [](X x, P) -> S { return x <= -3  ? 0
                                         : x >= 3 ? x
                                                  : x * (x + 3) / 6; }},
      {.name = "relu_squared",
       .value = [](X x, P p) { return relu(x, p) * relu(x, p); },
       .inverse = [](X y, P) { return root(y.value()); }},
  };
}

std::vector<Definition> smooth_ops() {
  return {
      {.name = "elu",
       .value = [](X x, P p) { return x > 0 ? x : p.scale("alpha") * expm1(x); },
       .inverse = [](X y, P p) { return y >= 0 ? y : log1p(y / p.scale("alpha")); },
       .invertible = [](P p) { return p.raw("alpha") >= 0; },
       .settings = {{{"alpha", 0.3}}, {{"alpha", -1.5}}, {{"alpha", 1e12}}},
       .refused = {{{"alpha", kInf}}}},
      {.name = "celu",
       .value = [](X x, P p) { return x > 0 ? x : p.scale("alpha") * expm1(x / p.scale("alpha")); },
       .inverse = [](X y,
                     P p) { return y >= 0 ? y : p.scale("alpha") * log1p(y / p.scale("alpha")); },
       .settings = {{{"alpha", 0.3}},
                    {{"alpha", 7e10}},
                    {{"alpha", -1.5}},
                    {{"alpha", 3e-11}},
                    {{"alpha", -3e-5}}},
       .refused = {{{"alpha", 0}}}},
      {.name = "selu",
       .value = [](X x, P) { return selu_scale() * (x > 0 ? x : selu_alpha() * expm1(x)); },
       .inverse = [](X y, P) { return y >= 0 ? y : log1p(y / (selu_scale() * selu_alpha())); }},
      {.name = "gelu", .value = gelu},
      {.name = "silu", .value = silu},
      {.name = "quick_gelu", .value = [](X x, P p) { return x * sigmoid(p.rounded(1.702) * x); }},
      {.name = "mish", .value = [](X x, P) { return x * tanh(softplus(x)); }},
      {.name = "softplus",
       .value =
           [](X x, P p) {
             const S beta = p.scale("beta");
             return beta * x > p.scale("threshold") ? x : softplus(beta * x) / beta;
           },
       .inverse =
           [](X y, P p) {
             const S beta = p.scale("beta");
             return beta * y > p.scale("threshold") ? y : log(expm1(beta * y)) / beta;
           },
       .invertible = [](P p) { return p.raw("threshold") >= 20; },
       .unit = [](P p) { return 1 / p.scale("beta"); },
       .settings = {{{"beta", 0.3}},
                    {{"beta", 1234.5}, {"threshold", 2}},
                    {{"beta", 1e-9}},
                    {{"beta", 0.25}, {"threshold", 0}},
                    {{"beta", 4}, {"threshold", 1000}},
                    {{"beta", -1.7}}},
       .refused = {{{"beta", 0}}}},
      {.name = "softsign",
       // In PyTorch, |x| has no slope at 0.
       .value = [](X x, P) { return abs(x) <= 0 ? x : x / (1 + abs(x)); },
       .inverse = [](X y, P) { return y / (1 - abs(y)); }},
      {.name = "sigmoid", .value = logistic, .inverse = [](X y, P) { return log(y / (1 - y)); }},
      {.name = "logsigmoid",
       .value = [](X x, P) { return -softplus(-x); },
       .inverse = [](X y, P) { return y - log(-expm1(y)); }},
      {.name = "tanh",
       .value = [](X x, P) { return tanh(x); },
       .inverse = [](X y, P) { return atanh(y); }},
      {.name = "tanhshrink", .value = [](X x, P) { return x - tanh(x); }},
      {.name = "softcap",
       .value = [](X x, P p) { return p.scale("cap") * tanh(x / p.scale("cap")); },
       .inverse = [](X y, P p) { return p.scale("cap") * atanh(y / p.scale("cap")); },
       .unit = [](P p) { return p.scale("cap"); },
       .settings = {{{"cap", 30}}, {{"cap", 0.3}}, {{"cap", 1e11}}, {{"cap", 3e-9}}},
       .refused = {{{"cap", 0}}}},
  };
}

Terms jumprelu(X x, W weights, P p) {
  X theta = weights[0];
  S step = x <= theta ? 0 : x > theta ? x : x + kNan;
  const double width = p.scale("bandwidth");
  if (!(abs(x - theta) < width / 2)) return {step};
  // A term of value zero, whose slope in theta is the straight-through estimate -theta / width.
  return {step - (theta * theta - S(theta.value() * theta.value())) / (2 * width)};
}

Terms xielu(X x, W alpha, P p) {
  const S line = p.scale("beta") * x;
  const S eps = p.scale("eps");
  if (x > 0) return {alpha[0] * x * x, line};
  if (x <= 0) return {alpha[1] * expm1(x > eps ? eps : x), -alpha[1] * x, line};
  return {(alpha[0] + alpha[1]) * exp(x)};  // A NaN reaches every derivative.
}

// f(a x) as two terms, which part the two that the chain rule gives the derivative by a and x.
// Their sum is right up to the second order. Where only one of a and x varies, the second is zero.
Terms of_product(S (*f)(X), X a, X x) {
  if (a.degree == 0 || x.degree == 0) return {f(a * x), 0 * a * x};
  const S both = (a - a.value()) * (x - x.value());
  return {f(a * x - both), f(S::variable(a.value() * x.value())).derivative(1) * both};
}

S sin_squared(X t) {
  const S s = sin(t);
  return s * s;
}

// x + sin^2(alpha x) / (divisor + eps), with the terms of the product rule kept apart.
Terms snake(X x, X alpha, X divisor, P p) {
  const S inverse = 1 / (divisor + p.scale("eps"));
  Terms terms = {x};
  for (X square : of_product(sin_squared, alpha, x)) {
    terms.insert(terms.end(), {square * inverse.value(), square * (inverse - inverse.value())});
  }
  return terms;
}

Terms dyt(X x, W weights, P /*unused*/) {
  const Terms curve = of_product(tanh, weights[0], x);
  return {weights[1] * curve[0], weights[1] * curve[1], weights[2]};
}

double sine_estimate(double x, double omega, int order) {
  const double wave = order % 2 == 0 ? std::sin(omega * x) : std::cos(omega * x);
  return order == 0 ? wave : wave * omega * (order == 1 ? 1 : order == 2 ? -omega : -omega * omega);
}

std::vector<Definition> periodic_and_learned_ops() {
  using Weights = std::span<const double>;
  const auto first = [](Weights weights, P) { return weights[0]; };
  const auto no_divisor = [](Weights weights, P p) { return weights.back() == -p.scale("eps"); };
  const std::vector<Setting> epsilons = {{{"eps", 0}}, {{"eps", 0.3}}};
  return {
      {.name = "sine",
       .value = [](X x, P p) { return sin(p.scale("omega") * x); },
       .unit = [](P p) { return 1 / p.scale("omega"); },
       .frequency = [](Weights, P p) { return p.scale("omega"); },
       .estimate = sine_estimate,
       .settings = {{{"omega", 1}}, {{"omega", -0.3}}, {{"omega", 1234.567}}, {{"omega", 3e-9}}},
       .refused = {{{"omega", kInf}}}},
      {.name = "snake",
       .weighted = [](X x, W alpha, P p) { return snake(x, alpha[0], alpha[0], p); },
       .frequency = first,
       .pole = no_divisor,
       .curved = true,
       .settings = epsilons},
      {.name = "snake_beta",
       .weighted = [](X x, W weights, P p) { return snake(x, weights[0], weights[1], p); },
       .frequency = first,
       .pole = no_divisor,
       .curved = true,
       .settings = epsilons},
      {.name = "dyt", .weighted = dyt, .curved = true},
      {.name = "sigmoid_glu", .value = logistic, .up = identity},
  };
}

std::vector<Definition> other_ops() {
  return {
      {.name = "prelu",
       .weighted = [](X x, W weight, P) -> Terms { return {leaky(x, weight[0])}; }},
      {.name = "rrelu", .weighted = [](X x, W slope, P) -> Terms { return {leaky(x, slope[0])}; }},
      {.name = "soft_threshold",
       .weighted = [](X x, W lambd, P) -> Terms {
         return {shrink(x, lambd[0] < 0 ? 0 : lambd[0])};
       }},
      {.name = "jumprelu", .weighted = jumprelu, .settings = {{{"bandwidth", 0.75}}}},
      {.name = "xielu",
       .weighted = xielu,
       .settings = {{{"beta", -1.25}, {"eps", -0.75}}, {{"eps", 1}}}},

      {.name = "swiglu", .value = silu, .up = identity},
      {.name = "geglu", .value = gelu, .up = identity},
      {.name = "reglu", .value = relu, .up = identity},
      {.name = "glu", .value = logistic, .up = identity},
      {.name = "clamped_swiglu",
       .value =
           [](X gate, P p) {
             const S g = gate > p.point("limit") ? p.point("limit") : gate;
             return g * sigmoid(p.scale("alpha") * g);
           },
       .up =
           [](X up, P p) {
             const double limit = p.point("limit");
             return (up > limit ? limit : up < -limit ? -limit : up) + p.scale("offset");
           },
       .settings = {{{"alpha", 1.25}, {"limit", 2.5}, {"offset", 0.5}}}},

      {.name = "softmax", .row = {.sign = 1}},
      {.name = "softmin", .row = {.sign = -1}},
      {.name = "log_softmax", .row = {.sign = 1, .logarithm = true}},
      {.name = "logsumexp", .row = {.sign = 1}},
  };
}

}  // namespace

double Params::raw(std::string_view name) const {
  const auto found = values.find(name);
  if (found == values.end()) throw std::logic_error("no parameter " + std::string(name));
  return found->second;
}

const Definition* find_definition(std::string_view op) {
  // A weighted gate has the factors of its gated op. The oracle multiplies by the weight.
  constexpr std::string_view kWeighted = "weighted_";
  if (op.starts_with(kWeighted)) op.remove_prefix(kWeighted.size());
  static const std::array kGroups = {piecewise_ops(), smooth_ops(), periodic_and_learned_ops(),
                                     other_ops()};
  for (const auto& group : kGroups) {
    const auto found = std::ranges::find(group, op, &Definition::name);
    if (found != group.end()) return &*found;
  }
  return nullptr;
}

const Definition& definition_of(std::string_view op) {
  if (const Definition* found = find_definition(op)) return *found;
  throw std::logic_error(std::string(op) + " is not defined in tests/oracle/definitions.cpp");
}

}  // namespace proof
