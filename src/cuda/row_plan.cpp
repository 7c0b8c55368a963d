#include "cuda/row_plan.h"

#include <algorithm>

#include "core/plan.h"

namespace nonlin::cuda {

namespace {

constexpr int kWarpBits = 5;
constexpr int kLineBits = 3;   // Eight packets are a 128-byte line.
constexpr int64_t kTrips = 4;  // Loads in flight, and work to set against combining the threads.

}  // namespace

void make_row_plan(const Job& job, int64_t shared_bytes, RowPlan& plan) {
  Loop& loop = plan.loop = job.loop;
  plan.along = remove_axis(loop, job.dim);
  const bool interleaved = choose_row_axis(loop, plan.along, 8);
  const int size = size_of(job.id.dtype);
  const int per_packet = kPacketBytes / size;
  plan.aligns = plan.along.stride[loop.inputs] == size && plan.along.size >= 8 * per_packet &&
                std::any_of(loop.axes, loop.axes + loop.rank, [&](const Axis& axis) {
                  return axis.stride[loop.inputs] % kPacketBytes != 0;
                });
  const int64_t packets =
      divide_up(plan.along.size + (plan.aligns ? per_packet - 1 : 0), per_packet);

  // Neighbouring threads read neighbouring memory: along a row, or else across the rows.
  int bits = bits_to_cover(divide_up(packets, kTrips));
  bits = interleaved ? std::min(bits, kBlockBits - kWarpBits)
                     : std::max(bits, std::min(kLineBits, bits_to_cover(packets)));
  plan.lane_bits =
      std::clamp(bits, std::max(0, kBlockBits - bits_to_cover(loop.axes[0].size)), kBlockBits);
  plan.lane_shift = interleaved ? kBlockBits - plan.lane_bits : 0;
  plan.trips = divide_up(packets, 1 << plan.lane_bits);
  const int64_t cache_bytes = plan.trips * loop.inputs * kBlockThreads * kPacketBytes;
  plan.cache_bytes = cache_bytes <= shared_bytes ? static_cast<uint32_t>(cache_bytes) : 0;

  plan.blocks = 1;
  for (int d = 0; d < loop.rank; ++d) {
    const int64_t count =
        divide_up(loop.axes[d].size, d == 0 ? kBlockThreads >> plan.lane_bits : 1);
    plan.blocks = grown_grid(plan.blocks, count, job);
    plan.grid_size[d] = Divider::by(count);
  }
}

}  // namespace nonlin::cuda
