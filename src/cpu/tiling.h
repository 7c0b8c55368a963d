// Cuts a loop into two-dimensional tiles, and decides how each operand reaches the kernel.
#pragma once

#include "cpu/kernel.h"

namespace nonlin::cpu {

// The elements of a tile that goes through buffers: a few such buffers fit the L1 cache.
inline constexpr int kTileElements = 1024;

enum class Route : uint8_t {
  kDirect,    // A tile of it is contiguous, and of the kernel's dtype.
  kUniform,   // An input with one value per tile.
  kBuffered,  // Gathered into, or scattered from, a buffer.
  kAbsent,    // An input of zeros, or an output that is thrown away.
  kSummed,    // An output whose terms stay in the buffer, for the caller to add up.
};

struct Tile {
  char* data[kMaxOperands];
  int64_t rows;
  int64_t columns;
};

// Columns run along the loop's axis 0, and rows along axis 1. Tiles are numbered with the channels
// of a summed output changing slowest. For such a loop they do not depend on the instruction set or
// the number of threads, so neither does the order of the sum.
class Tiling {
 public:
  // Rearranges the axes of the loop, which must outlive this.
  Tiling(Loop& planned, const Kernel& kernel);

  [[nodiscard]] Tile tile(int64_t index) const;

  // How many tiles there are along an axis.
  [[nodiscard]] int64_t tiles_along(int axis) const { return grid_[axis]; }

  const Loop& loop;
  int64_t rows = 1;  // Of a full tile.
  int64_t columns = 1;
  int64_t count = 1;  // Of tiles.
  int channel = -1;   // The axis along which the summed output varies.
  Route route[kMaxOperands];
  DType kernel_dtype[kMaxOperands];

 private:
  void choose_shape(Loop& planned);
  bool choose_routes();

  int64_t grid_[NONLIN_MAX_RANK];
};

}  // namespace nonlin::cpu
