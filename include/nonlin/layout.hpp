#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <initializer_list>
#include <numeric>
#include <ranges>
#include <span>
#include <string>
#include <utility>

#include "nonlin/error.hpp"

namespace nonlin {
inline namespace v1 {
namespace detail {

[[noreturn]] inline void refuse_view(const std::string& cause) {
  throw Error(NONLIN_ERROR_VALUE, "view: " + cause);
}

}  // namespace detail

/// Up to NONLIN_MAX_RANK integers, one per dimension: a shape, strides, an order or an index.
class Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<int64_t> values) { assign(values); }

  template <std::ranges::sized_range Range>
  requires std::integral<std::ranges::range_value_t<Range>> Dims(const Range& values) {
    assign(values);
  }

  int rank() const { return rank_; }
  size_t size() const { return static_cast<size_t>(rank_); }
  int64_t* begin() { return values_.data(); }
  int64_t* end() { return begin() + rank_; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return begin() + rank_; }
  int64_t& operator[](int64_t dim) { return begin()[dim]; }
  int64_t operator[](int64_t dim) const { return begin()[dim]; }

  friend bool operator==(const Dims& a, const Dims& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  template <class Range>
  void assign(const Range& values) {
    if (std::ranges::size(values) > NONLIN_MAX_RANK) {
      detail::refuse_view("the rank is " + std::to_string(std::ranges::size(values)) +
                          ", and may be at most " + std::to_string(NONLIN_MAX_RANK));
    }
    for (const auto value : values) (*this)[rank_++] = static_cast<int64_t>(value);
  }

  std::array<int64_t, NONLIN_MAX_RANK> values_{};
  int rank_ = 0;
};

/// A shape, with strides in elements.
class Layout {
 public:
  /// Row-major.
  explicit Layout(const Dims& shape) : Layout(shape, shape) {
    int64_t stride = 1;
    for (int dim = rank() - 1; dim >= 0; --dim) {
      strides_[dim] = stride;
      stride *= shape[dim];
    }
  }

  Layout(const Dims& shape, const Dims& strides) : shape_(shape), strides_(strides) {
    require_one_per_dim("strides", strides);
    int64_t count = 1;
    for (const int64_t length : shape) {
      if (length < 0) detail::refuse_view("a length is negative: " + std::to_string(length));
      if (__builtin_mul_overflow(count, std::max<int64_t>(length, 1), &count)) {
        detail::refuse_view("the shape has more than 2^63 elements");
      }
    }
  }

  int rank() const { return shape_.rank(); }
  const Dims& shape() const { return shape_; }
  const Dims& strides() const { return strides_; }

  /// The count of elements.
  int64_t size() const {
    int64_t count = 1;
    for (const int64_t length : shape_) count *= length;
    return count;
  }

  /// The dimension as an index from 0; a negative one counts from the last.
  int resolve(int64_t dim) const {
    if (dim < -rank() || dim >= rank()) {
      detail::refuse_view("dim " + std::to_string(dim) + " is out of range for rank " +
                          std::to_string(rank()));
    }
    return static_cast<int>(dim < 0 ? dim + rank() : dim);
  }

  /// How many elements the one at this index lies from the first.
  int64_t offset(const Dims& index) const {
    require_one_per_dim("indices", index);
    int64_t sum = 0;
    for (int dim = 0; dim < rank(); ++dim) {
      require_index(dim, index[dim]);
      sum += index[dim] * strides_[dim];
    }
    return sum;
  }

  /// A layout of this rank with no gaps, whose dimensions lie in memory in the same order.
  Layout dense(const Dims& shape) const {
    require_one_per_dim("lengths", shape);
    // A broadcast dimension says nothing of the order: then it is row-major.
    Layout result(shape);
    if (std::count(strides_.begin(), strides_.end(), 0) > 0) return result;
    Dims order = shape;
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(), [this](int64_t a, int64_t b) {
      return std::pair(std::abs(strides_[a]), b) < std::pair(std::abs(strides_[b]), a);
    });
    int64_t stride = 1;
    for (const int64_t dim : order) {
      result.strides_[dim] = stride;
      stride *= shape[dim];
    }
    return result;
  }

 protected:
  void require_one_per_dim(const char* what, const Dims& values) const {
    if (values.rank() == rank()) return;
    detail::refuse_view("got " + std::to_string(values.rank()) + " " + what + " for rank " +
                        std::to_string(rank()));
  }

  void require_index(int dim, int64_t index) const {
    if (index >= 0 && index < shape_[dim]) return;
    detail::refuse_view("index " + std::to_string(index) + " is out of range for dim " +
                        std::to_string(dim) + " of length " + std::to_string(shape_[dim]));
  }

  Dims shape_;
  Dims strides_;
};

}  // namespace v1
}  // namespace nonlin
