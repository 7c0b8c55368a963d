// A strided view of an owned buffer. Elements are indexed in row-major order of the shape.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "oracle/dtype.h"

namespace proof {

using Shape = std::vector<int64_t>;
using Buffer = std::vector<uint8_t>;

// Fills new buffers. In every dtype it reads as a finite number that no test expects.
inline constexpr uint8_t kFiller = 0x5a;

int64_t count(const Shape& shape);
Shape row_major(const Shape& shape);
std::string to_string(const Shape& shape);

struct Tensor {
  // Row-major, filling its buffer.
  static Tensor dense(Dtype dtype, const Shape& shape);
  static Tensor of(Dtype dtype, const Shape& shape, std::span<const double> values);
  static Tensor of(Dtype dtype, std::span<const double> values);
  static Tensor full(Dtype dtype, const Shape& shape, double value);
  // With `margin` spare elements on both sides.
  static Tensor strided(Dtype dtype, const Shape& shape, const Shape& strides, int64_t margin);

  // A default tensor is a null argument.
  explicit operator bool() const { return buffer != nullptr; }

  [[nodiscard]] int64_t size() const { return count(shape); }
  // Each element's place in the buffer, in elements.
  [[nodiscard]] std::vector<int64_t> places() const;
  [[nodiscard]] std::vector<uint64_t> bits() const;
  [[nodiscard]] std::vector<double> values() const;
  void set_bits(std::span<const uint64_t> bits) const;
  void set_values(std::span<const double> values) const;
  // A dense copy.
  [[nodiscard]] Tensor copy() const;

  std::shared_ptr<Buffer> buffer{};
  Dtype dtype = Dtype::kFloat32;
  Shape shape{};
  Shape strides{};
  int64_t offset = 0;  // In elements.
};

}  // namespace proof
