#include "harness/tensor.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>
#include <numeric>
#include <stdexcept>

namespace proof {

static_assert(std::endian::native == std::endian::little);

int64_t count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

Shape row_major(const Shape& shape) {
  Shape strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), int64_t{1},
                      std::multiplies<>());
  return strides;
}

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (const int64_t length : shape) text += (text.size() > 1 ? ", " : "") + std::to_string(length);
  return text + "]";
}

Tensor Tensor::strided(Dtype dtype, const Shape& shape, const Shape& strides, int64_t margin) {
  int64_t before = margin;
  int64_t after = margin + 1;
  for (size_t d = 0; d < shape.size() && count(shape) > 0; ++d) {
    (strides[d] < 0 ? before : after) += std::abs(strides[d]) * (shape[d] - 1);
  }
  const auto bytes = static_cast<size_t>((before + after) * format(dtype).bytes);
  return {std::make_shared<Buffer>(bytes, kFiller), dtype, shape, strides, before};
}

Tensor Tensor::dense(Dtype dtype, const Shape& shape) {
  return strided(dtype, shape, row_major(shape), 0);
}

Tensor Tensor::of(Dtype dtype, const Shape& shape, std::span<const double> values) {
  Tensor tensor = dense(dtype, shape);
  tensor.set_values(values);
  return tensor;
}

Tensor Tensor::of(Dtype dtype, std::span<const double> values) {
  return of(dtype, {std::ssize(values)}, values);
}

Tensor Tensor::full(Dtype dtype, const Shape& shape, double value) {
  Tensor tensor = dense(dtype, shape);
  tensor.set_bits(std::vector<uint64_t>(count(shape), encode(value, dtype)));
  return tensor;
}

std::vector<int64_t> Tensor::places() const {
  if (size() == 0) return {};
  std::vector<int64_t> places(size(), offset);
  int64_t done = 1;
  for (size_t d = shape.size(); d-- > 0; done *= shape[d]) {
    for (int64_t i = done; i < done * shape[d]; ++i) places[i] = places[i - done] + strides[d];
  }
  return places;
}

std::vector<uint64_t> Tensor::bits() const {
  const int bytes = format(dtype).bytes;
  std::vector<uint64_t> bits(size());
  auto next = bits.begin();
  for (const int64_t place : places()) std::memcpy(&*next++, &(*buffer)[place * bytes], bytes);
  return bits;
}

void Tensor::set_bits(std::span<const uint64_t> bits) const {
  if (std::ssize(bits) != size()) throw std::logic_error("the values do not fit the shape");
  const int bytes = format(dtype).bytes;
  auto next = bits.begin();
  for (const int64_t place : places()) std::memcpy(&(*buffer)[place * bytes], &*next++, bytes);
}

std::vector<double> Tensor::values() const {
  std::vector<double> values(size());
  std::ranges::transform(bits(), values.begin(), [&](uint64_t b) { return decode(b, dtype); });
  return values;
}

void Tensor::set_values(std::span<const double> values) const {
  std::vector<uint64_t> bits(values.size());
  std::ranges::transform(values, bits.begin(), [&](double v) { return encode(v, dtype); });
  set_bits(bits);
}

Tensor Tensor::copy() const {
  if (!*this) return {};
  Tensor result = dense(dtype, shape);
  result.set_bits(bits());
  return result;
}

}  // namespace proof
