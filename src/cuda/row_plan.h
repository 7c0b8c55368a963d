// The launch plan of a row op: plain data, made on the host and read by the kernel.
//
// A power of two of a block's threads share a row, and take its packets in turn. They keep them in
// shared memory between the stages, so a row that fits there is read once.
#pragma once

#include "cuda/tile_plan.h"

namespace nonlin::cuda {

struct RowPlan {
  Loop loop;  // Without the rows' own axis. A block's rows are neighbours along its axis 0.
  Axis along;
  int lane_bits;   // This many bits of a thread's index are its place in the row,
  int lane_shift;  // from this one up; the others are its row.
  bool aligns;     // Packets start before a row does, so as to be aligned with the first output.
  int64_t trips;   // Packets per thread.
  uint32_t cache_bytes;  // Of shared memory; 0 if the rows do not fit.
  uint32_t blocks;
  Divider grid_size[NONLIN_MAX_RANK];  // Blocks along each axis.
};

void make_row_plan(const Job& job, int64_t shared_bytes, RowPlan& plan);

}  // namespace nonlin::cuda
