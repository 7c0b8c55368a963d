// The launch plan of an elementwise pass: plain data, made on the host and read by the kernels.
//
// A packet is 16 bytes' worth of elements along axis 0. A tile has a few packets for each thread
// of a block, laid over axes 0 and 1. Tiles are numbered below 2^31, so finding one takes only
// 32-bit arithmetic, however large the tensor; only its offsets are 64-bit.
#pragma once

#include <bit>

#include "cuda/divider.h"
#include "cuda/packed_loop.h"
#include "cuda/runtime.h"

namespace nonlin::cuda {

inline constexpr int kBlockBits = 8;
inline constexpr int kBlockThreads = 1 << kBlockBits;
inline constexpr int kPacketBytes = 16;

// The shape in which a transposed input goes through shared memory: see kernels/panel.h.
inline constexpr int kPanelColumnBits = 3;
inline constexpr int kPanelRowBits = kBlockBits - kPanelColumnBits;
inline constexpr int kPanelRows = 1 << kPanelRowBits;
// With a gap of one packet now and then, which spreads a row over the banks.
inline constexpr int kPanelBytes = (kPanelRows + 1) * kPacketBytes << kPanelColumnBits;

// One packet a thread moves memory fastest. But where instructions are the limit, more of them
// share the cost of finding the thread's place.
NL_FN constexpr int packets_per_thread(int inputs, int element_size, bool costly, bool weighted) {
  const int most = element_size == 2 ? 4 : 2;
  if (weighted) return inputs <= 3 ? most : 1;
  if (!costly) return 1;
  return inputs == 1 ? most : inputs == 2 ? most / 2 : 1;
}

inline int bits_to_cover(int64_t count) {
  return static_cast<int>(std::bit_width(static_cast<uint64_t>(count - 1)));
}

// blocks * factor. Throws a Failure if no launch can have that many.
uint32_t grown_grid(uint32_t blocks, int64_t factor, const Job& job);

struct TileGrid {
  int column_bits;   // A thread's index has its place along axis 0 in these low bits, then its row.
  int head;          // Packets start this many elements before axis 0 does, to be aligned.
  unsigned regular;  // A bit for each operand whose packets are dense and aligned,
  unsigned repeated;  // for each whose packets repeat one element,
  unsigned paneled;   // and for each input that is read in panels.
  int shared_bytes;   // For those panels.
  // From one of a thread's packets to the next. One of the first two is zero.
  int step_columns;
  int step_rows;
  int64_t step_bytes[kMaxOperands];
  // A thread's last packet starts inside the tensor if its first starts before these.
  int64_t column_limit;
  int64_t row_limit;
  uint32_t tile_columns;
  uint32_t tile_rows;
  uint32_t tiles;

  // Where there is only axis 0, and every operand is dense along it: the tiles that lie wholly
  // inside, which are quick to find.
  uint32_t first_flat;
  uint32_t flat_tiles;

  // A tile's number has a digit for axis 0, one for axis 1, and one for each outer axis that has
  // several tiles. The channels' comes last: where that is axis 0 or 1, its first digit is empty.
  Divider tiles_along[2];
  int channel_axis;  // Of a sum, or -1.
  int grid_rank;
  int grid_axis[NONLIN_MAX_RANK];
  Divider grid_size[NONLIN_MAX_RANK];
};

struct TilePlan : TileGrid {
  Loop loop;
};

// The tiles that share their channels are a group. Each group is dealt out to a fixed number of
// blocks, whose partial sums a second kernel adds in a fixed order.
struct SumPlan {
  SumOutputs outputs;
  uint32_t groups;
  uint32_t group_tiles;
  Divider parts;  // Blocks per group. With one, it writes the gradients itself.
  Sum* partials;  // [sum][channel][part], in the workspace.

  [[nodiscard]] size_t workspace_size() const {
    return group_tiles == 0 ? 0 : outputs.partial_count(parts.divisor) * sizeof(Sum);
  }
};

struct Plan {
  TilePlan tiles;
  SumPlan sums;  // Where the loop has summed outputs.
};

// Depends on shapes, strides and alignment alone, never on the device.
void make_plan(const Job& job, Plan& plan);

}  // namespace nonlin::cuda
