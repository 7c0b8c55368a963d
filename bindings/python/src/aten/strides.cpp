#include "strides.h"

namespace nonlin::python::aten {
namespace {

// Dimensions, innermost first.
using Order = std::array<int, NONLIN_MAX_RANK>;

constexpr Order kChannelsLast = {1, 3, 2, 0};

Order row_major(int rank) {
  Order order{};
  for (int at = 0; at < rank; ++at) order[at] = rank - 1 - at;
  return order;
}

void set_strides(Layout& result, const Order& order) {
  int64_t step = 1;
  for (int at = 0; at < result.tensor.ndim; ++at) {
    result.strides[order[at]] = step;
    step *= result.shape[order[at]];
  }
}

bool all_dense(const Layout& result, std::span<const DLTensor> inputs, const Order& order) {
  int64_t step = 1;
  for (int at = 0; at < result.tensor.ndim; ++at) {
    const int d = order[at];
    for (const DLTensor& input : inputs) {
      if (result.shape[d] != 1 && input.strides[d] != step) return false;
    }
    step *= result.shape[d];
  }
  return true;
}

// Positive if `a` belongs outside `b`, and 0 if no input says. The first input that does decides.
int compare(const Layout& result, std::span<const DLTensor> inputs, int a, int b) {
  for (const DLTensor& input : inputs) {
    if (input.strides[a] == 0 || input.strides[b] == 0) continue;
    if (input.strides[a] != input.strides[b]) return input.strides[a] > input.strides[b] ? 1 : -1;
    if (result.shape[a] > result.shape[b]) return 1;
  }
  return 0;
}

Order order_of(const Layout& result, std::span<const DLTensor> inputs) {
  Order order = row_major(result.tensor.ndim);
  for (int next = 1; next < result.tensor.ndim; ++next) {
    for (int at = next, inner = next - 1; inner >= 0; --inner) {
      const int verdict = compare(result, inputs, order[inner], order[at]);
      if (verdict < 0) break;
      if (verdict == 0) continue;
      std::swap(order[inner], order[at]);
      at = inner;
    }
  }
  return order;
}

}  // namespace

void set_row_major_strides(Layout& result) { set_strides(result, row_major(result.tensor.ndim)); }

void set_pointwise_strides(Layout& result, std::span<const DLTensor> inputs) {
  const int rank = result.tensor.ndim;
  if (all_dense(result, inputs, row_major(rank))) return set_row_major_strides(result);
  if (rank == 4 && all_dense(result, inputs, kChannelsLast)) {
    return set_strides(result, kChannelsLast);
  }
  const Order order = order_of(result, inputs);
  const int64_t* first = inputs[0].strides;
  const bool alike = std::ranges::all_of(inputs, [&](const DLTensor& input) {
    return std::equal(first, first + rank, input.strides);
  });
  if (alike && all_dense(result, inputs, order)) {
    std::copy_n(first, rank, result.strides.begin());
  } else {
    set_strides(result, order);
  }
}

}  // namespace nonlin::python::aten
