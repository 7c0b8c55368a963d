#include "cuda/tile_plan.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "core/definition.h"
#include "core/error.h"
#include "core/plan.h"

namespace nonlin::cuda {

namespace {

constexpr int64_t kTilesPerBlock = 4;    // At least, in a sum: finishing costs about one tile.
constexpr int64_t kEnoughBlocks = 2048;  // A few waves on the largest cards.

// Aligns a dense loop's packets with its first output. A sum's order must not depend on addresses.
int head_of(const Loop& loop, int element_size) {
  if (loop.summed != 0 || loop.axes[1].size > 1) return 0;
  const auto* output =
      std::find_if(loop.data + loop.inputs, loop.data + loop.operands, std::identity{});
  return static_cast<int>(reinterpret_cast<uintptr_t>(*output) % kPacketBytes) / element_size;
}

// In rounding the size up to a multiple of this power of two.
bool wastes_little(int64_t size, int step) { return 16 * (-size & (step - 1)) <= size; }

int choose_column_bits(const Loop& loop, int64_t thread_columns, bool transposed,
                       int element_size) {
  int most = kBlockBits;
  // A warp then covers whole 32-byte sectors along both axes, so it needs no shared memory.
  if (transposed) most = element_size == 2 ? 1 : 2;
  // Fewer channels to a block are fewer partial sums.
  if (channel_axis(loop) == 0) most = std::min(most, 5);
  int bits = std::min(bits_to_cover(thread_columns), most);
  // A narrower tile may leave fewer threads idle at the end of each row.
  while (bits > kWarpBits - 1 && !wastes_little(thread_columns, 1 << bits)) --bits;
  return std::clamp(bits, std::max(0, kBlockBits - bits_to_cover(loop.axes[1].size)), kBlockBits);
}

// Whether the operand is dense along the axis, in aligned packets.
bool has_packets_along(int axis, const TilePlan& plan, int operand, int element_size) {
  const Loop& loop = plan.loop;
  auto bits = reinterpret_cast<intptr_t>(loop.data[operand]) - int64_t{plan.head} * element_size;
  for (int d = 0; d < loop.rank; ++d) bits |= d == axis ? 0 : loop.axes[d].stride[operand];
  return loop.axes[axis].stride[operand] == element_size && bits % kPacketBytes == 0;
}

// The transposed inputs that are whole packets along axis 1, if they fill most of a panel.
unsigned paneled_inputs(const Job& job, const TilePlan& plan) {
  const Loop& loop = plan.loop;
  const int element_size = size_of(job.id.dtype);
  const int per_packet = kPacketBytes / element_size;
  if (loop.wide != 0 || loop.axes[1].size % per_packet != 0 ||
      loop.axes[1].size <= kPanelRows / 2 ||
      loop.axes[0].size <= (per_packet << kPanelColumnBits) / 2) {
    return 0;
  }
  unsigned inputs = 0;
  for (int i = 0; i < loop.inputs; ++i) {
    if (has_packets_along(1, plan, i, element_size)) inputs |= 1U << i;
  }
  return inputs;
}

void shape_tile(const Job& job, bool transposed, TilePlan& plan) {
  const Loop& loop = plan.loop;
  const int element_size = size_of(job.id.dtype);
  const int per_packet = kPacketBytes / element_size;
  const int packets =
      packets_per_thread(loop.inputs, element_size, job.op->about.costly, loop.wide != 0);
  const int64_t row_packets = divide_up(loop.axes[0].size + plan.head, per_packet);
  plan.paneled = transposed ? paneled_inputs(job, plan) : 0;
  plan.shared_bytes = static_cast<int>(std::bit_width(plan.paneled)) * packets * kPanelBytes;
  // A thread's packets lie one below the other if they must share channels, or if rows are short.
  const int channel = channel_axis(loop);
  bool stacked =
      channel == 0 || (channel != 1 && row_packets < 4 * packets && loop.axes[1].size > 1);
  // So do panels, where few would be empty: the input is then read in longer runs.
  if (plan.paneled != 0) stacked = wastes_little(loop.axes[1].size, packets * kPanelRows);
  const int across = stacked ? 1 : packets;
  plan.column_bits = plan.paneled != 0 ? kPanelColumnBits
                                       : choose_column_bits(loop, divide_up(row_packets, across),
                                                            transposed, element_size);

  const int columns = per_packet << plan.column_bits;
  const int rows = kBlockThreads >> plan.column_bits;
  plan.tile_columns = columns * across;
  plan.tile_rows = rows * packets / across;
  plan.step_columns = stacked ? 0 : columns;
  plan.step_rows = stacked ? rows : 0;
  plan.column_limit = loop.axes[0].size - int64_t{packets - 1} * plan.step_columns;
  plan.row_limit = loop.axes[1].size - int64_t{packets - 1} * plan.step_rows;
  for (int i = 0; i < loop.operands; ++i) {
    plan.step_bytes[i] = stacked ? rows * loop.axes[1].stride[i] : columns * loop.axes[0].stride[i];
  }
}

// Gives the number of tiles along the channels.
int64_t plan_tiles(const Job& job, TilePlan& plan) {
  Loop& loop = plan.loop;
  simplify(loop);
  const bool transposed = choose_tile_axes(loop);
  const int element_size = size_of(job.id.dtype);
  plan.head = head_of(loop, element_size);
  shape_tile(job, transposed, plan);

  bool flat = loop.count == loop.axes[0].size && plan.step_rows == 0;
  plan.regular = plan.repeated = 0;
  for (int i = 0; i < loop.operands; ++i) {
    flat &= loop.axes[0].stride[i] == element_size;
    if (has_packets_along(0, plan, i, element_size)) plan.regular |= 1U << i;
    if (loop.data[i] != nullptr && loop.axes[0].stride[i] == 0) plan.repeated |= 1U << i;
  }

  const auto tiles_along = [&](int axis) {
    if (axis == 0) return divide_up(loop.axes[0].size + plan.head, plan.tile_columns);
    return divide_up(loop.axes[axis].size, axis == 1 ? plan.tile_rows : 1);
  };
  plan.tiles = 1;
  plan.grid_rank = 0;
  plan.tiles_along[0] = plan.tiles_along[1] = Divider::by(1);
  const int channel = plan.channel_axis = channel_axis(loop);
  const auto add = [&](int axis) {
    const int64_t size = tiles_along(axis);
    if (size == 1) return;
    plan.tiles = grown_grid(plan.tiles, size, job);
    if (axis < 2) {
      if (axis != channel) plan.tiles_along[axis] = Divider::by(size);
      return;
    }
    plan.grid_axis[plan.grid_rank] = axis;
    plan.grid_size[plan.grid_rank++] = Divider::by(size);
  };
  for (int axis = 0; axis < loop.rank; ++axis) {
    if (axis != channel) add(axis);
  }
  if (channel >= 0) add(channel);

  plan.first_flat = plan.head > 0 ? 1 : 0;
  const int64_t filled = flat ? (loop.count + plan.head) / plan.tile_columns : 0;
  plan.flat_tiles = static_cast<uint32_t>(std::max<int64_t>(0, filled - plan.first_flat));

  return channel >= 0 ? tiles_along(channel) : 1;
}

void plan_sums(const Job& job, const TilePlan& tiles, int64_t groups, SumPlan& sums) {
  const int64_t group_tiles = tiles.tiles / groups;
  const int64_t parts =
      std::max<int64_t>(1, std::min(group_tiles / kTilesPerBlock, kEnoughBlocks / groups));
  sums = {.outputs = sum_outputs(tiles.loop, job.options),
          .groups = static_cast<uint32_t>(groups),
          .group_tiles = static_cast<uint32_t>(group_tiles),
          .parts = Divider::by(parts),
          .partials = static_cast<Sum*>(job.options.workspace)};
}

}  // namespace

uint32_t grown_grid(uint32_t blocks, int64_t factor, const Job& job) {
  if (factor > std::numeric_limits<int32_t>::max() / blocks) {
    fail(NONLIN_ERROR_VALUE, "the tensors have ", job.loop.count,
         " elements, too many for one launch");
  }
  return static_cast<uint32_t>(blocks * factor);
}

void make_plan(const Job& job, Plan& plan) {
  plan.tiles.loop = job.loop;
  plan.tiles.tiles = 0;
  const int64_t groups = job.loop.count > 0 ? plan_tiles(job, plan.tiles) : 1;
  if (job.loop.summed != 0) plan_sums(job, plan.tiles, groups, plan.sums);
}

}  // namespace nonlin::cuda
