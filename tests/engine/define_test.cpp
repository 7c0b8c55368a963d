// Ops that nonlin_define makes. Their derivatives are checked against autograd in Python.
#include <deque>
#include <thread>

#include "engine/suite.h"
#include "harness/layout.h"

namespace proof {
namespace {

// Writes a nonlin_formula, a node at a time.
class Writer {
 public:
  explicit Writer(std::vector<nonlin_formula_input> inputs, std::vector<nonlin_param> params = {})
      : inputs_(std::move(inputs)), params_(std::move(params)) {}

  int operator()(const char* function, std::vector<int32_t> arguments, double constant = 0) {
    const std::vector<int32_t>& kept = arguments_.emplace_back(std::move(arguments));
    nodes_.push_back({function, kept.data(), kept.size(), constant});
    return static_cast<int>(inputs_.size() + params_.size() + nodes_.size()) - 1;
  }
  int number(double value) { return (*this)("constant", {}, value); }

  [[nodiscard]] nonlin_formula formula() const {
    return {sizeof(nonlin_formula),
            "made",
            nullptr,
            nullptr,
            inputs_.data(),
            inputs_.size(),
            params_.data(),
            params_.size(),
            nodes_.data(),
            nodes_.size(),
            1};
  }

  [[nodiscard]] Variant define() const {
    const nonlin_formula written = formula();
    const nonlin_op* op = nullptr;
    if (nonlin_define(&written, &op) != NONLIN_OK) throw std::runtime_error(nonlin_last_error());
    return default_variant(op);
  }

 private:
  std::vector<nonlin_formula_input> inputs_;
  std::vector<nonlin_param> params_;
  std::deque<std::vector<int32_t>> arguments_;
  std::vector<nonlin_node> nodes_;
};

constexpr nonlin_formula_input kX = {"x", NONLIN_ROLE_DATA};

nonlin_param real(const char* name, double default_value) {
  return {name, nullptr, NONLIN_PARAM_REAL, 0, default_value, nullptr, 0};
}

// x + sin(alpha x)^2 / (alpha + eps)
Variant wave() {
  Writer w({kX, {"alpha", NONLIN_ROLE_WEIGHT}}, {real("eps", 0.25)});
  const int sine = w("sin", {w("multiply", {1, 0})});
  w("add", {0, w("divide", {w("multiply", {sine, sine}), w("add", {1, 2})})});
  return w.define();
}

// log1p(sqrt(x)) if x > 0, else 0
Variant root() {
  Writer w({kX});
  w("where", {w("less", {w.number(0), 0}), w("log1p", {w("sqrt", {0})}), w.number(0)});
  return w.define();
}

Variant ripple() {
  Writer w({kX});
  w("multiply", {w("cos", {0}), w("erf", {0})});
  return w.define();
}

// Four tensors and four weights, of which one of each is passed straight through.
Variant widest() {
  Writer w({kX,
            {"a", NONLIN_ROLE_WEIGHT},
            {"y", NONLIN_ROLE_DATA},
            {"z", NONLIN_ROLE_DATA},
            {"b", NONLIN_ROLE_WEIGHT},
            {"c", NONLIN_ROLE_WEIGHT},
            {"d", NONLIN_ROLE_WEIGHT},
            {"w", NONLIN_ROLE_DATA}});
  const int left = w("atan", {w("multiply", {w("multiply", {0, 1}), 2})});
  const int right = w("multiply", {w("maximum", {3, 4}), 5});
  w("add", {w("add", {w("multiply", {left, right}), 6}), 7});
  return w.define();
}

std::vector<Pass> all_passes(const Variant& variant) {
  std::vector<Pass> passes;
  for (const nonlin_pass kind :
       {NONLIN_FORWARD, NONLIN_BACKWARD, NONLIN_DOUBLE_BACKWARD, NONLIN_BACKWARD_AND_VALUE}) {
    for (int order = 1; order <= variant.op->passes[kind]->max_order; ++order)
      passes.push_back({kind, order});
  }
  return passes;
}

Call result_of(Call call) {
  call = call.copy();
  run(call);
  return call;
}

// Calls check(blank call, the same once run) for each formula, pass and dtype.
template <class Check>
void each_call(const Shape& shape, Check check) {
  Random random(1);
  for (const Variant& variant : {wave(), root(), ripple(), widest()}) {
    for (const Pass pass : all_passes(variant)) {
      for (const Dtype dtype : kDtypes) {
        const WeightKind kind = {random.below(2) == 0, random.below(2) == 0, random.below(2) == 0};
        const Call blank = filled_call(variant, pass, dtype, shape, moderate(random), kind);
        check(blank, result_of(blank), random);
      }
    }
  }
}

TEST(Defined, BackwardAndValueHasTheBitsOfBothPasses) {
  each_call({3, 700}, [](const Call& blank, const Call& result, Random& /*random*/) {
    if (blank.pass.kind != NONLIN_BACKWARD_AND_VALUE) return;
    const Call apart = blank.copy();
    const auto [backward, forward] = apart.backward_and_forward();
    run(backward);
    run(forward);
    EXPECT_NONE(differences(result, apart, Sums::kCompare));
  });
}

TEST(Defined, HasTheSameBitsInEveryLayoutAndInstructionSetAndOnAnyThreads) {
  for (const Shape& shape : {Shape{2, 3, 1301}, Shape{thinned(320), 70}}) {
    each_call(shape, [](const Call& blank, const Call& reference, Random& random) {
      const Layout layout = kLayouts[random.below(kLayouts.size())];
      const Call moved = laid_out(blank, layout, Layout::kOffset, random);
      run(moved);
      ASSERT_NONE(differences(moved, reference, Sums::kIgnore) + stray_writes(moved));
      for (const char* isa : {"portable", "avx2"}) {
        ASSERT_EQ(nonlin_set_isa(isa), NONLIN_OK);
        Call call = blank;
        call.num_threads = 1 + static_cast<int>(random.below(3));
        EXPECT_NONE(differences(result_of(call), reference, Sums::kCompare));
      }
      nonlin_set_isa(nullptr);
    });
  }
}

TEST(Defined, AnyOutputMayBeAnyInputOrBeSkipped) {
  each_call({2, 3, 601}, [](const Call& blank, const Call& reference, Random& random) {
    for (size_t out = 0; out < blank.outputs.size(); ++out) {
      Call call = blank.copy();
      const Tensor& input = call.inputs[random.below(std::ssize(call.inputs))];
      if (input.shape == call.outputs[out].shape && input.dtype == call.outputs[out].dtype)
        call.outputs[out] = input;
      const size_t other = random.below(std::ssize(call.outputs));
      if (other != out) call.outputs[other] = {};
      run(call);
      ASSERT_NONE(differences(call, reference, Sums::kCompare));
    }
  });
}

TEST(Defined, ABroadcastInputIsLikeItsCopies) {
  each_call({3, 2, 700}, [](const Call& blank, const Call& /*reference*/, Random& random) {
    Call call = blank.copy();
    for (Tensor& input : call.inputs) input.strides.back() *= random.below(2);
    const Call reference = result_of(call);
    run(call);
    ASSERT_NONE(differences(call, reference, Sums::kIgnore));
  });
}

TEST(Defined, TablesAndStreamedStoresChangeNoBit) {
  Random random(1);
  const Fill gradients = drawn_from({1, -0.3, 0, kInf, kNan}, random);
  for (const Variant& variant : {root(), ripple()}) {
    for (const Pass pass : all_passes(variant)) {
      for (const Dtype dtype : {Dtype::kBfloat16, Dtype::kFloat16}) {
        const Tensor x = Tensor::of(dtype, {1, 1 << 16}, all_inputs(dtype));
        const Call row = result_of(call_at(variant, pass, {x}, gradients));
        ASSERT_NONE(differences(result_of(repeated(row, 3)), row, Sums::kCompare));
      }
    }
  }
  const Call row = result_of(
      filled_call(wave(), {NONLIN_BACKWARD}, Dtype::kFloat32, {1, 2003}, moderate(random)));
  ASSERT_NONE(differences(result_of(repeated(row, 2200)), row, Sums::kIgnore));
}

TEST(Defined, ABuiltInOpInsideKeepsItsOwnValueAndDerivatives) {
  Random random(1);
  for (const nonlin_op* op : all_ops()) {
    if (op->family != NONLIN_POINTWISE) continue;
    for (const Variant& own : primary_variants(op)) {
      Writer w({kX});
      std::vector<int32_t> arguments = {0};
      for (const double value : own.values) arguments.push_back(w.number(value));
      w(op->name, arguments);
      const Variant made = w.define();
      for (const Dtype dtype : {Dtype::kFloat32, Dtype::kFloat64}) {
        const Tensor x = Tensor::of(dtype, edge_inputs(own.oracle(dtype)));
        for (const Pass pass : all_passes(made)) {
          const Call expected = result_of(call_at(own, pass, {x}, moderate(random)));
          const Call found = result_of(Call::of(made, pass, expected.inputs));
          for (size_t k = 0; k < found.outputs.size(); ++k) {
            // As numbers: the sign of a zero may differ.
            const auto alike = [](double a, double b) {
              return a == b || (std::isnan(a) && std::isnan(b));
            };
            ASSERT_TRUE(
                std::ranges::equal(found.outputs[k].values(), expected.outputs[k].values(), alike))
                << expected.describe();
          }
        }
      }
    }
  }
}

TEST(Defined, AFlatRegionBlocksAnyGradientAndTheOtherBranchsNan) {
  const Tensor x = Tensor::of(Dtype::kFloat32, std::vector<double>{-4, 0, -kInf, 4});
  for (const double grad : {1.0, kInf, kNan}) {
    const auto d_x =
        result_of(call_at(root(), {NONLIN_BACKWARD}, {x}, constant(grad))).outputs[0].values();
    EXPECT_EQ(std::vector(d_x.begin(), d_x.end() - 1), std::vector<double>(3));
    EXPECT_EQ(std::abs(d_x[3] - 1.0 / 12) < 1e-8, grad == 1);
  }
}

TEST(Defined, AParameterOfABuiltInOpInsideIsCheckedByEachCall) {
  Writer w({kX}, {real("width", 2)});
  w("elu", {0, w("multiply", {1, 1})});
  Call call = Call::of(w.define(), {}, {Tensor::full(Dtype::kFloat64, {3}, -kInf)});
  EXPECT_EQ(result_of(call).outputs[0].values(), std::vector<double>(3, -4));
  call.variant.values = {1e7};
  const Call before = call.copy();
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "made: elu's alpha is 1e+14", try_run(call).message);
  EXPECT_EQ(call.outputs[0].bits(), before.outputs[0].bits());
  const Call empty = Call::of(call.variant, {}, {Tensor::dense(Dtype::kFloat64, {0})});
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "elu's alpha is 1e+14", try_run(empty).message);
}

TEST(Define, GivesOneOpForEqualFormulasFromAnyThread) {
  std::array<const nonlin_op*, 6> made = {};
  std::vector<std::thread> threads;
  threads.reserve(made.size());
  for (size_t i = 0; i < made.size(); ++i) {
    threads.emplace_back([&, i] {
      Writer w({kX});
      w("add", {0, w.number(i % 2 == 0 ? 17 : 18)});
      made[i] = w.define().op;
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (size_t i = 2; i < made.size(); ++i) EXPECT_EQ(made[i], made[i % 2]);
  EXPECT_NE(made[0], made[1]);
  EXPECT_EQ(nonlin_find_op(made[0]->name), made[0]);
  EXPECT_NE(made[0]->defined, 0);
}

TEST(Define, TakesAFormulaOfTheMostNodes) {
  Writer w({kX});
  for (int i = 0, y = 0; i < NONLIN_MAX_FORMULA_NODES / 2; ++i) y = w("add", {w("sin", {y}), 0});
  const Call call = Call::of(w.define(), {NONLIN_BACKWARD, 3},
                             std::vector(2, Tensor::full(Dtype::kFloat64, {100}, 2)));
  // y tends to the root of y = sin y + x, so y' = 1 / (1 - cos y).
  double root = 2;
  for (int i = 0; i < 1000; ++i) root = std::sin(root) + 2;
  const double gap = 1 - std::cos(root);
  const double third =
      3 * std::pow(std::sin(root), 2) / std::pow(gap, 5) - std::cos(root) / std::pow(gap, 4);
  EXPECT_NEAR(result_of(call).outputs[0].values()[99], 2 * third, 1e-3);
}

TEST(Define, RefusesAWrongFormulaAndSaysWhy) {
  const auto expect = [](const char* cause, const nonlin_formula& formula) {
    const nonlin_op* op = nullptr;
    EXPECT_EQ(nonlin_define(&formula, &op), NONLIN_ERROR_VALUE) << cause;
    EXPECT_PRED_FORMAT2(testing::IsSubstring, cause, nonlin_last_error());
    EXPECT_EQ(op, nullptr);
  };
  const auto with_node = [&](const char* cause, const char* function,
                             std::vector<int32_t> arguments) {
    Writer w({kX});
    w.number(kInf);
    w(function, std::move(arguments));
    expect(cause, w.formula());
  };
  with_node("node 1: sum is neither", "sum", {0});
  with_node("chain is neither", "chain", {0, 0});
  with_node("softmax is neither", "softmax", {0, 1, 1});
  with_node("add takes 2 arguments, but has 1", "add", {0});
  with_node("the argument 2 must be an earlier value", "abs", {2});
  with_node("the argument -1 must be", "abs", {-1});
  with_node("function is null", nullptr, {});
  with_node("elu's alpha must be a constant, or follow", "elu", {0, 0});
  with_node("elu's alpha is inf", "elu", {0, 1});

  const auto with_inputs = [&](const char* cause, std::vector<nonlin_formula_input> inputs) {
    Writer w(std::move(inputs));
    w.number(1);
    expect(cause, w.formula());
  };
  with_inputs("has 0 inputs", {});
  with_inputs("as it is the first", {{"a", NONLIN_ROLE_WEIGHT}});
  with_inputs("must be data or a weight", {kX, {"a", NONLIN_ROLE_ROW}});
  with_inputs("the name x is taken", {kX, kX});
  with_inputs("the name grad is taken", {{"grad", NONLIN_ROLE_DATA}});
  with_inputs("has 5 tensors", {kX, {"a", 0}, {"b", 0}, {"c", 0}, {"d", 0}});

  Writer w({kX});
  expect("has 0 nodes", w.formula());
  w.number(1);
  const auto changed = [&](const char* cause, void (*change)(nonlin_formula&)) {
    nonlin_formula formula = w.formula();
    change(formula);
    expect(cause, formula);
  };
  changed("it may have from 1 to 256", [](nonlin_formula& f) { f.num_nodes = SIZE_MAX; });
  changed("has 8 params", [](nonlin_formula& f) { f.num_params = 8; });
  changed("nodes is null", [](nonlin_formula& f) { f.nodes = nullptr; });
  changed("name is null", [](nonlin_formula& f) { f.name = nullptr; });
  changed("hold a '#'", [](nonlin_formula& f) { f.name = "a#b"; });
  changed("struct_size", [](nonlin_formula& f) { f.struct_size = 8; });
  EXPECT_EQ(nonlin_define(nullptr, nullptr), NONLIN_ERROR_VALUE);
}

}  // namespace
}  // namespace proof
