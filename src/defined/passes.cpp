#include "defined/passes.h"

#include <algorithm>

#include "defined/derivative.h"

namespace nonlin::defined {

namespace {

using enum Function;

// The values of a pass's outputs. One input's passes multiply as those of core/passes/pointwise.h
// do, so that 16-bit lookup tables can stand in for them.
std::vector<Value> outputs_of(const Formula& formula, nonlin_pass pass, int order, Graph& graph,
                              int& primal) {
  const int count = formula.about().tensors.count;
  std::vector<Value> operands(signature_of(formula.about().tensors, pass).inputs);
  for (int i = 0; i < std::ssize(operands); ++i) operands[i] = graph.operand(i);
  const std::span inputs = std::span(operands).last(count);
  Value y = formula.evaluate(graph, inputs);
  primal = graph.size();
  if (pass == NONLIN_FORWARD) return {y};

  const Value grad = operands[operands.size() - count - 1];
  const auto by = [&](Value root, Value input) {
    const Seed seed = {input, graph.constant(1)};
    return derivative(graph, root, {&seed, 1});
  };
  for (int k = 1; k < order; ++k) y = by(y, inputs[0]);
  std::vector<Value> outputs;
  if (pass == NONLIN_DOUBLE_BACKWARD && count == 1) {
    const Value slope = by(y, inputs[0]);
    const Value next = by(slope, inputs[0]);
    return {chain(graph, operands[0], slope), chain(graph, operands[0], chain(graph, grad, next))};
  }
  if (pass == NONLIN_DOUBLE_BACKWARD) {
    // The derivative along the cotangents. An absent one is 0, and must hide its input's slope.
    std::vector<Seed> seeds;
    for (int i = 0; i < count; ++i) {
      graph.mark_may_vanish(operands[i]);
      seeds.emplace_back(inputs[i], operands[i]);
    }
    outputs.push_back(y = derivative(graph, y, seeds));
  }
  for (const Value input : inputs) outputs.push_back(chain(graph, grad, by(y, input)));
  if (pass == NONLIN_BACKWARD_AND_VALUE) outputs.push_back(y);
  return outputs;
}

// Copies the steps that the outputs need into a program. Each derivative's steps follow the last
// node of the formula that they depend on, so that few values are kept at a time.
class Lowering {
 public:
  // The formula's own steps are the first `primal` of the graph.
  Lowering(const Graph& graph, int primal, std::span<const Value> outputs)
      : graph_(graph), users_(graph.size()), placed_(graph.size(), -1) {
    mark_needed(outputs, users_, [&](Value value) { return graph.step(value); });
    std::vector<int> needed(graph.size());
    mark_needed(outputs, needed, [&](Value value) { return fused(value); });

    std::vector<int> latest(graph.size(), -1);  // It stays so for a uniform value.
    std::vector<Value> order;
    for (Value value = 0; value < graph.size(); ++value) {
      const Step& step = graph.step(value);
      for (const Value argument : std::span(step.arguments, step.arity))
        latest[value] = std::max(latest[value], latest[argument]);
      if (value < primal && !graph.is_uniform(value)) latest[value] = value;
      if (needed[value] > 0) order.push_back(value);
    }
    std::ranges::stable_sort(order, {}, [&](Value value) { return latest[value]; });
    for (const Value value : order) place(value);
    for (const Value output : outputs) program_.outputs.push_back(placed_[output]);
  }

  Program take() { return std::move(program_); }

 private:
  // Counts each value's uses by the outputs, and by the steps that those need.
  template <class StepOf>
  void mark_needed(std::span<const Value> outputs, std::vector<int>& uses, StepOf step_of) const {
    for (const Value output : outputs) ++uses[output];
    for (Value value = graph_.size() - 1; value >= 0; --value) {
      if (uses[value] == 0) continue;
      const Step step = step_of(value);
      for (int i = 0; i < step.arity; ++i) ++uses[step.arguments[i]];
      if (step.function != kBuiltIn) continue;
      for (const Value param : graph_.use(step).params) ++uses[param];
    }
  }

  void place(Value value) {
    Step step = fused(value);
    for (int& argument : std::span(step.arguments, step.arity)) argument = placed_[argument];
    if (step.function == kBuiltIn) step.index = place_use(graph_.use(step));
    placed_[value] = static_cast<int>(program_.steps.size());
    program_.steps.push_back(step);
    if (graph_.is_uniform(value)) ++program_.uniform;
  }

  int place_use(BuiltInUse use) {
    for (int& param : use.params) param = placed_[param];
    const auto index = std::ranges::find(program_.uses, use) - program_.uses.begin();
    if (index == std::ssize(program_.uses)) program_.uses.push_back(use);
    return static_cast<int>(index);
  }

  // The step, joined with one of its arguments where that saves a trip through memory.
  [[nodiscard]] Step fused(Value value) const {
    const Step& step = graph_.step(value);
    const auto inner = [&](int i, Function function) -> const int* {
      const Step& argument = graph_.step(step.arguments[i]);
      return argument.function == function && !graph_.is_uniform(step.arguments[i])
                 ? argument.arguments
                 : nullptr;
    };
    if (step.function == kWhere) {  // Comparing again costs less than keeping the result.
      for (const auto& [compare, joined] :
           {std::pair{kLess, kWhereLess}, {kLessEqual, kWhereLessEqual}}) {
        if (const int* sides = inner(0, compare))
          return {joined, 4, {sides[0], sides[1], step.arguments[1], step.arguments[2]}};
      }
    }
    for (int i = 0; i < 2 && (step.function == kAdd || step.function == kMultiply); ++i) {
      if (const int* factors = inner(i, kMultiply);
          factors != nullptr && users_[step.arguments[i]] == 1) {
        return {step.function == kAdd ? kMultiplyAdd : kMultiplyTwice,
                3,
                {factors[0], factors[1], step.arguments[1 - i]}};
      }
    }
    return step;
  }

  const Graph& graph_;
  std::vector<int> users_;
  std::vector<int> placed_;  // Each value's step in the program, or -1.
  Program program_;
};

}  // namespace

Program program_of(const Formula& formula, nonlin_pass pass, int order) {
  Graph graph;
  int primal = 0;
  std::vector<Value> outputs = outputs_of(formula, pass, order, graph, primal);
  bool selects = false;
  for (Value& output : outputs) {
    selects |= output == kZero || graph.step(output).function == kChain;
    if (output == kZero) output = graph.constant(0);
  }
  Program program = Lowering(graph, primal, outputs).take();
  program.selects = selects;
  return program;
}

}  // namespace nonlin::defined
