#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "nonlin/call.hpp"

namespace nonlin {
inline namespace v1 {

namespace detail {

/// An op's tensors, as a layer sees them.
struct Arity {
  size_t inputs;     ///< Of the forward pass, that the caller gives.
  size_t weights;    ///< That the layer owns: 0 or 1.
  size_t gradients;  ///< That the backward pass gives back to the caller.
};

/// A result's memory, which only grows. A call writes to `stage` and then calls `commit`, so that
/// the previous result can be an input of the call, and survives if the call is refused.
template <class T>
class Buffer {
 public:
  View<T> stage(const Layout& layout) {
    staged_ = layout;
    const auto size = static_cast<size_t>(layout.size());
    grown_ = std::vector<T>(size > memory_.size() ? size : 0);
    return {grown_.empty() ? memory_.data() : grown_.data(), layout};
  }

  View<T> commit() {
    if (!grown_.empty()) memory_ = std::exchange(grown_, {});
    layout_ = staged_;
    return {memory_.data(), layout_};
  }

  View<const T> view() const { return {memory_.data(), layout_}; }

 private:
  std::vector<T> memory_;
  std::vector<T> grown_;
  Layout layout_{Dims{0}};
  Layout staged_{Dims{0}};
};

template <class T, size_t>
using Repeat = T;

}  // namespace detail

/// An op on the CPU with its state: parameters, weight, the weight's gradient and its results'
/// memory. A result is valid until the next call of the same pass.
template <class Op, Element T = float, class = std::make_index_sequence<Op::kArity.inputs>>
class Layer;

template <class Op, Element T, size_t... kInput>
class Layer<Op, T, std::index_sequence<kInput...>> {
  static constexpr detail::Arity kArity = Op::kArity;
  static constexpr bool kWeighted = kArity.weights > 0;
  static constexpr bool kFromOutput = !requires(Op op) { op.backward; };
  static_assert(kArity.weights <= 1);

 public:
  using Params = typename Op::Params;
  /// 16-bit layers keep their weight in float, where small updates are not rounded away.
  using Weight = std::conditional_t<sizeof(T) == 2, float, T>;

  Layer() requires(!kWeighted && std::is_default_constructible_v<Params>) : Layer(Params{}) {}

  explicit Layer(const Params& initial) requires(!kWeighted) : params(initial) {}

  /// The weight has one element, or one per channel.
  explicit Layer(std::vector<Weight> weight, const Params& initial = {}) requires kWeighted
      : params(initial),
        weight_(std::move(weight)),
        weight_grad_(weight_.size()) {}

  Params params;
  int num_threads = 0;  ///< The most to use; 0 is the process's setting.

  std::span<Weight> weight() requires kWeighted { return weight_; }
  std::span<const Weight> weight() const requires kWeighted { return weight_; }
  std::span<Weight> weight_grad() requires kWeighted { return weight_grad_; }
  std::span<const Weight> weight_grad() const requires kWeighted { return weight_grad_; }
  void zero_grad() { std::fill(weight_grad_.begin(), weight_grad_.end(), Weight{}); }

  /// The latest result of `forward`; empty before the first.
  View<const T> output() const { return output_.view(); }

  /// The result has the memory order of the first input.
  View<T> forward(const detail::Repeat<View<const T>, kInput>&... inputs) {
    run(NONLIN_FORWARD, {&inputs...}, {&output_, 1}, 1);
    return output_.commit();
  }

  /// The input's gradient, or an array of them for an op with several. Adds scale times the
  /// weight's gradient to weight_grad(). A row op reads output() in place of its input.
  auto backward(const View<const T>& grad, const detail::Repeat<View<const T>, kInput>&... inputs,
                double scale = 1) {
    if constexpr (kFromOutput) {
      const View<const T> y = output();
      run(NONLIN_BACKWARD_FROM_OUTPUT, {&grad, &y}, gradients_, scale);
    } else {
      run(NONLIN_BACKWARD, {&grad, &inputs...}, gradients_, scale);
    }
    return commit_gradients(std::make_index_sequence<kArity.gradients>());
  }

 private:
  template <size_t... kGradient>
  auto commit_gradients(std::index_sequence<kGradient...> /*unused*/) {
    if constexpr (sizeof...(kGradient) == 1) {
      return gradients_[0].commit();
    } else {
      return std::array{gradients_[kGradient].commit()...};
    }
  }

  /// The layout of a result, from that of the input which the schema says it is like.
  Layout layout_of(const nonlin_argument& result, const nonlin_argument& input,
                   const Layout& like) const {
    Dims shape = like.shape();
    if (result.role == NONLIN_ROLE_HALF && input.role == NONLIN_ROLE_DATA) {
      if constexpr (requires { params.dim; }) {
        // The engine reports a dim that is out of range, and an odd length.
        const int dim = params.dim < 0 ? params.dim + like.rank() : params.dim;
        if (dim >= 0 && dim < like.rank()) shape[dim] /= 2;
      }
    }
    return like.dense(shape);
  }

  /// Fills the pass's signature: weights from the layer, and all else in the order given.
  void run(nonlin_pass pass, std::initializer_list<const View<const T>*> given,
           std::span<detail::Buffer<T>> buffers, double scale) {
    constexpr size_t kMost = kArity.inputs + kArity.weights + 1;
    const nonlin_signature& signature = *schema_of<Params>().passes[pass];

    std::array<const View<const T>*, kMost> views{};
    std::array<std::optional<Input>, kMost> inputs;
    std::array<const DLTensor*, kMost> input_tensors{};
    auto next_view = given.begin();
    for (size_t i = 0; i < signature.num_inputs; ++i) {
      if (signature.inputs[i].role == NONLIN_ROLE_WEIGHT) {
        inputs[i].emplace(weight_);
      } else {
        views[i] = *next_view++;
        inputs[i].emplace(*views[i]);
      }
      input_tensors[i] = inputs[i]->get();
    }

    Options options{.num_threads = num_threads};
    std::array<std::optional<View<T>>, kMost> results;
    std::array<std::optional<Output>, kMost> outputs;
    std::array<const DLTensor*, kMost> output_tensors{};
    auto next_buffer = buffers.begin();
    for (size_t i = 0; i < signature.num_outputs; ++i) {
      const nonlin_argument& result = signature.outputs[i];
      if (result.role == NONLIN_ROLE_WEIGHT) {
        options.accumulate = true;
        options.scale = scale;
        outputs[i].emplace(weight_grad_);
      } else {
        const auto like = static_cast<size_t>(result.like);
        results[i] = next_buffer++->stage(layout_of(result, signature.inputs[like], *views[like]));
        outputs[i].emplace(*results[i]);
      }
      output_tensors[i] = outputs[i]->get();
    }

    detail::run(pass, detail::Tensors(input_tensors.data(), signature.num_inputs),
                detail::Tensors(output_tensors.data(), signature.num_outputs), params, options);
  }

  std::vector<Weight> weight_;
  std::vector<Weight> weight_grad_;
  detail::Buffer<T> output_;
  std::array<detail::Buffer<T>, kArity.gradients> gradients_;
};

}  // namespace v1
}  // namespace nonlin
