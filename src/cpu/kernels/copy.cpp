// Moves elements between a strided tensor and a tile's buffer, and between 16 and 32 bits.
#include <cstring>

#include "cpu/kernels/support.h"
#include "cpu/kernels/unit.h"
#include "lanes/scalar_unit.h"

namespace nonlin::NONLIN_ISA {

namespace {

// With constant strides the compiler vectorises this.
template <class Bits>
NL_FN void copy_line(const char* __restrict from, int64_t from_stride, char* __restrict to,
                     int64_t to_stride, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(to + i * to_stride, from + i * from_stride, sizeof(Bits));
}

template <class Bits>
NL_FN void copy_rows(cpu::Block from, int64_t from_stride, cpu::Block to, int64_t to_stride,
                     int64_t rows, int64_t columns) {
  for (int64_t r = 0; r < rows; ++r) {
    copy_line<Bits>(from.data + r * from.row_stride, from_stride, to.data + r * to.row_stride,
                    to_stride, columns);
  }
}

NL_FN cpu::Block transposed(cpu::Block block) {
  return {block.data, block.row_stride, block.column_stride};
}

NL_FN int64_t spread(int64_t stride) { return stride < 0 ? -stride : stride; }

template <class Bits>
void copy_block_of(cpu::Block from, cpu::Block to, int64_t rows, int64_t columns) {
  constexpr int64_t kSize = sizeof(Bits);
  // Walk a transposed tensor along its own lines, and a narrow tile along its long side.
  const int64_t along_row = spread(from.column_stride) + spread(to.column_stride);
  const int64_t along_column = spread(from.row_stride) + spread(to.row_stride);
  const bool crosses_lines = along_row > cpu::kCacheLine && along_column < along_row && rows >= 8;
  if (crosses_lines || (columns < 8 && rows > columns)) {
    from = transposed(from);
    to = transposed(to);
    const int64_t lines = columns;
    columns = rows;
    rows = lines;
  }
  if (to.column_stride == kSize) {
    if (from.column_stride == kSize) return copy_rows<Bits>(from, kSize, to, kSize, rows, columns);
    if (from.column_stride == 0) return copy_rows<Bits>(from, 0, to, kSize, rows, columns);
    if (from.column_stride == -kSize)
      return copy_rows<Bits>(from, -kSize, to, kSize, rows, columns);
    if (from.column_stride == 2 * kSize)
      return copy_rows<Bits>(from, 2 * kSize, to, kSize, rows, columns);
  }
  if (from.column_stride == kSize && to.column_stride == 2 * kSize) {
    return copy_rows<Bits>(from, kSize, to, 2 * kSize, rows, columns);
  }
  copy_rows<Bits>(from, from.column_stride, to, to.column_stride, rows, columns);
}

template <class From, class To>
void convert(const char* from_bytes, char* to_bytes, int64_t count) {
  using V = Vector<float, 2>;
  const auto* from = reinterpret_cast<const From*>(from_bytes);
  auto* to = reinterpret_cast<To*>(to_bytes);
  int64_t i = 0;
  for (; i + V::kCount <= count; i += V::kCount) V::load(from + i).store(to + i);
  for (; i < count; ++i) Scalar<float>::load(from + i).store(to + i);
}

}  // namespace

void copy_block(int element_size, cpu::Block from, cpu::Block to, int64_t rows, int64_t columns) {
  if (element_size == 2) return copy_block_of<uint16_t>(from, to, rows, columns);
  if (element_size == 4) return copy_block_of<uint32_t>(from, to, rows, columns);
  copy_block_of<uint64_t>(from, to, rows, columns);
}

void widen_run(DType dtype, const char* from, char* to, int64_t count) {
  (dtype == DType::kFloat16 ? convert<Float16, float> : convert<BFloat16, float>)(from, to, count);
}

void narrow_run(DType dtype, const char* from, char* to, int64_t count) {
  (dtype == DType::kFloat16 ? convert<float, Float16> : convert<float, BFloat16>)(from, to, count);
}

}  // namespace nonlin::NONLIN_ISA
