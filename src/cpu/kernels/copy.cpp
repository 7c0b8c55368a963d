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

#ifndef NONLIN_PORTABLE
// A register of 16-byte lines, `stride` bytes apart.
template <class Tag>
NL_FN hn::Vec<Tag> load_lines(Tag d, const char* from, int64_t stride) {
  using Bits = hn::TFromD<Tag>;
  if constexpr (hn::MaxLanes(Tag{}) * sizeof(Bits) == 16) {
    return hn::LoadU(d, reinterpret_cast<const Bits*>(from));
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(d, load_lines(half, from + stride, 0), load_lines(half, from, 0));
  }
}

// `from` is contiguous down its columns, and `to` along its rows. Squares of 16-byte lines, one or
// two side by side, are turned by rounds of interleaving; those at the edges overlap their
// neighbours.
template <class Bits, int kSquares>
void transpose_squares(cpu::Block from, cpu::Block to, int64_t rows, int64_t columns) {
  constexpr int kSide = 16 / sizeof(Bits);
  const hn::CappedTag<Bits, kSide * kSquares> d;
  constexpr int kWidth = hn::MaxLanes(d);
  const auto squares = [&](int64_t row, int64_t column) NL_LAMBDA {
    row = row + kSide <= rows ? row : rows - kSide;
    column = column + kWidth <= columns ? column : columns - kWidth;
    hn::Vec<decltype(d)> lines[kSide];
    const char* source = from.data + column * from.column_stride + row * sizeof(Bits);
    for (int i = 0; i < kSide; ++i)
      lines[i] = load_lines(d, source + i * from.column_stride, kSide * from.column_stride);
    for (int round = 1; round < kSide; round *= 2) {
      hn::Vec<decltype(d)> mixed[kSide];
      for (int i = 0; i < kSide / 2; ++i) {
        mixed[2 * i] = hn::InterleaveLower(d, lines[i], lines[i + kSide / 2]);
        mixed[2 * i + 1] = hn::InterleaveUpper(d, lines[i], lines[i + kSide / 2]);
      }
      for (int i = 0; i < kSide; ++i) lines[i] = mixed[i];
    }
    char* target = to.data + row * to.row_stride + column * sizeof(Bits);
    for (int i = 0; i < kSide; ++i)
      hn::StoreU(lines[i], d, reinterpret_cast<Bits*>(target + i * to.row_stride));
  };
  // Finish the lines of the side with the wider stride first: they may all share a cache set.
  if (spread(from.column_stride) >= spread(to.row_stride)) {
    for (int64_t c = 0; c < columns; c += kWidth) {
      for (int64_t r = 0; r < rows; r += kSide) squares(r, c);
    }
  } else {
    for (int64_t r = 0; r < rows; r += kSide) {
      for (int64_t c = 0; c < columns; c += kWidth) squares(r, c);
    }
  }
}

template <class Bits>
void transpose(cpu::Block from, cpu::Block to, int64_t rows, int64_t columns) {
  if (columns * sizeof(Bits) >= 32) return transpose_squares<Bits, 2>(from, to, rows, columns);
  transpose_squares<Bits, 1>(from, to, rows, columns);
}
#endif

template <class Bits>
void copy_block_of(cpu::Block from, cpu::Block to, int64_t rows, int64_t columns) {
  constexpr int64_t kSize = sizeof(Bits);
#ifndef NONLIN_PORTABLE
  if (rows * kSize >= 16 && columns * kSize >= 16) {
    if (from.row_stride == kSize && to.column_stride == kSize)
      return transpose<Bits>(from, to, rows, columns);
    if (from.column_stride == kSize && to.row_stride == kSize) {
      return transpose<Bits>(transposed(from), transposed(to), columns, rows);
    }
  }
#endif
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
  for (int64_t r = 0; r < rows; ++r) {
    const char* source = from.data + r * from.row_stride;
    char* target = to.data + r * to.row_stride;
#pragma GCC unroll 4
    for (int64_t c = 0; c < columns; ++c)
      std::memcpy(target + c * to.column_stride, source + c * from.column_stride, kSize);
  }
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

template <class Bits>
void repeat(const void* element, char* to) {
  Bits bits = 0;
  std::memcpy(&bits, element, sizeof(bits));
#ifdef NONLIN_PORTABLE
  for (int i = 0; i < cpu::kMaxStep; ++i) reinterpret_cast<Bits*>(to)[i] = bits;
#else
  const hn::ScalableTag<Bits> d;
#pragma GCC unroll 16
  for (size_t i = 0; i < cpu::kMaxStep; i += hn::MaxLanes(d))
    hn::StoreU(hn::Set(d, bits), d, reinterpret_cast<Bits*>(to) + i);
#endif
}

}  // namespace

void repeat_element(int element_size, const void* element, char* to) {
  if (element_size == 2) return repeat<uint16_t>(element, to);
  if (element_size == 4) return repeat<uint32_t>(element, to);
  repeat<uint64_t>(element, to);
}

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
