#include "cpu/elementwise/tiling.h"

#include <algorithm>

#include "core/plan.h"

namespace nonlin::cpu {

namespace {

constexpr int64_t kSquareSide = 32;  // Of a tile that is transposed.
constexpr int64_t kEnoughTiles = 256;
constexpr int64_t kMaxStretch = 16;

// Then several rows need no buffer, or one that is filled only once.
bool rows_join_or_repeat(const Loop& loop) {
  for (int i = 0; i < loop.operands; ++i) {
    const int64_t row_stride = loop.axes[1].stride[i];
    if (row_stride != 0 && row_stride != loop.axes[0].stride[i] * loop.axes[0].size) return false;
  }
  return true;
}

}  // namespace

Tiling::Tiling(Loop& planned, const Kernel& kernel) : loop(planned) {
  for (int i = 0; i < loop.operands; ++i) {
    kernel_dtype[i] = has_operand(loop.wide, i) ? compute_dtype(kernel.dtype) : kernel.dtype;
  }
  while (sum_slots < std::popcount(loop.summed)) sum_slots *= 2;
  capacity /= sum_slots;
  while (loop.operands * buffer_bytes(capacity) > kTileBufferBytes) capacity /= 2;
  choose_shape(planned);
  channel = channel_axis(loop);
  // Tables come and go, and spare the buffers. The order of a sum must not change with them.
  const bool keeps_shape = loop.summed != 0 && kernel.lookup != Lookup::kNone;
  if (!choose_access() && rows == 1 && !keeps_shape) {
    // A long tile keeps the memory busy. But a column's running total takes room.
    const int64_t stretch =
        std::clamp<int64_t>(loop.count / kDirectElements / kEnoughTiles, 1, kMaxStretch);
    columns = std::min(loop.axes[0].size,
                       channel == 0 ? kDirectElements / sum_slots : kDirectElements * stretch);
  }
  fastest_ = std::max(channel, 0);
  for (int d = loop.rank - 1; d >= 0; --d) {
    const int64_t extent = extent_along(d);
    grid_[d] = loop.axes[d].size == extent ? 1 : divide_up(loop.axes[d].size, extent);
    count *= grid_[d];
    if (d != channel && grid_[d] > 1) fastest_ = d;
  }
}

void Tiling::choose_shape(Loop& planned) {
  const bool transposed = choose_tile_axes(planned);
  const Axis* const axes = planned.axes;
  const int64_t width = axes[0].size;
  if (transposed) {
    columns = std::min(width, std::max(kSquareSide, capacity / axes[1].size));
  } else {
    columns = std::min<int64_t>(width, capacity);
    // Long rows are worth a call of the kernel each. So are rows with no tail, where that saves a
    // copy.
    if (axes[1].size == 1 || width > capacity / 2) return;
    if (width >= 256 && width % kMaxStep == 0 && !rows_join_or_repeat(planned)) return;
  }
  rows = std::min(axes[1].size, capacity / columns);
}

// True if some operand needs a whole buffer.
bool Tiling::choose_access() {
  bool buffers = false;
  for (int i = 0; i < loop.operands; ++i) {
    const int64_t size = size_of(loop.dtype[i]);
    const int64_t column_stride = loop.axes[0].stride[i];
    const int64_t row_stride = loop.axes[1].stride[i];
    const bool one_run =
        rows == 1 || (columns == loop.axes[0].size && row_stride == column_stride * columns);
    if (has_operand(loop.summed, i)) {
      access[i] = Access::kSummed;
    } else if (loop.data[i] == nullptr) {
      access[i] = Access::kAbsent;
    } else if (one_run && column_stride == size && loop.dtype[i] == kernel_dtype[i]) {
      access[i] = Access::kDirect;
    } else if (i < loop.inputs && column_stride == 0 && (rows == 1 || row_stride == 0)) {
      access[i] = Access::kUniform;
    } else {
      access[i] = Access::kBuffered;
    }
    buffers |= access[i] == Access::kBuffered;
  }
  return buffers;
}

void Tiling::find_tile(int64_t index, Tile& tile) const {
  tile.rows = rows;
  tile.columns = columns;
  std::copy_n(loop.data, kMaxOperands, tile.data);
  const auto move = [&](int axis, int64_t position) {
    const Axis& along = loop.axes[axis];
    if (axis < 2) {
      int64_t& extent = axis == 0 ? tile.columns : tile.rows;
      position *= extent;
      extent = std::min(extent, along.size - position);
    }
    for (int i = 0; i < loop.operands; ++i) tile.data[i] += position * along.stride[i];
  };
  for (int d = 0; d < loop.rank && index > 0; ++d) {
    if (d == channel || grid_[d] == 1) continue;
    move(d, index % grid_[d]);
    index /= grid_[d];
  }
  if (index > 0) move(channel, index);
}

}  // namespace nonlin::cpu
