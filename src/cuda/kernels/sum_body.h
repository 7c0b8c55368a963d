// The kernel of a pass with outputs that are summed per channel. It reads each input once.
#pragma once

#include "cuda/kernels/combine.h"
#include "cuda/kernels/tile.h"

namespace nonlin::cuda {

template <class Pass, int kPackets, int kSize>
struct SumBody {
  static constexpr int kMostThreads = kBlockThreads;
  static constexpr int kSums = kCountOf<Pass::kSummed>;
  // Left to guess, the compiler spills these.
  static constexpr bool kIsLarge = kSums > 1 || (kSize == 8 && Pass::kInputs > 3);
  static constexpr int kLeastBlocks = kIsLarge ? 1 : kSize > 2 ? 0 : kPackets == 2 ? 3 : 2;
  static constexpr int kCount = Run<kSize>::kCount;
  using Share = TileShare<Pass, kSize, kPackets>;

  typename Share::Plan plan;
  SumPlan sums;
  Pass pass;

  // For each summed output, a sum for each element of a thread's packet.
  struct Columns {
    Sum sum[kSums][kCount];
  };

  NL_DEVICE void operator()() const {
    const Block block = this_block();
    uint32_t group = block.index();
    const uint32_t part = sums.parts.split(group);
    const uint32_t first_tile = group * sums.group_tiles;
    Block::Each<Columns> columns;
    block.each_thread([&](int thread) { columns[thread] = sum_tiles(first_tile, part, thread); });
    NL_UNROLL for (int s = 0; s < kSums; ++s) combine_columns(columns, s, group, part);
  }

 private:
  NL_DEVICE void combine_columns(const Block::Each<Columns>& columns, int s, uint32_t group,
                                 uint32_t part) const {
    const Block block = this_block();
    // Threads that differ only in these bits work on the same channels.
    const int axis = plan.channel_axis;
    const int column_mask = (1 << plan.column_bits) - 1;
    const int mask = (axis == 0   ? ~column_mask
                      : axis == 1 ? column_mask
                                  : ~0) &
                     (kBlockThreads - 1);
    for (int e = 0; e < (axis == 0 ? kCount : 1); ++e) {
      Block::Each<Sum> total;
      block.each_thread([&](int thread) {
        Sum sum = {};
        NL_UNROLL for (int i = 0; i < kCount; ++i) {
          if (axis != 0 || i == e) sum.add(columns[thread].sum[s][i]);
        }
        total[thread] = sum;
      });
      combine(block, total, mask, [](Sum& a, Sum b) { a.add(b); });
      block.each_thread([&](int thread) {
        if ((thread & mask) != 0) return;
        const Share share(plan, group * sums.group_tiles, thread);
        write(total[thread], s, axis == 0 ? share.column + e : axis == 1 ? share.row : group, part);
      });
    }
  }

  [[nodiscard]] NL_DEVICE Columns sum_tiles(uint32_t first_tile, uint32_t part, int thread) const {
    Columns columns = {};
    const auto weights = Share(plan, first_tile, thread).weights();
    NL_NO_UNROLL for (uint32_t tile = part; tile < sums.group_tiles; tile += sums.parts.divisor) {
      const Share share(plan, first_tile + tile, thread);
      share.apply(pass, weights, [&](int s, const Run<kSize>& terms) {
        NL_UNROLL for (int e = 0; e < kCount; ++e) columns.sum[s][e].add_term(terms.value[e]);
      });
    }
    return columns;
  }

  NL_DEVICE void write(Sum sum, int s, int64_t channel, uint32_t part) const {
    const SumOutputs& outputs = sums.outputs;
    if (channel >= outputs.channels) return;
    if (outputs.has_partials(s, sums.parts.divisor)) {
      sums.partials[(s * outputs.channels + channel) * sums.parts.divisor + part] = sum;
    } else if (outputs.writer[s].gradient != nullptr) {
      outputs.writer[s].write(sum, channel);
    }
  }
};

}  // namespace nonlin::cuda
