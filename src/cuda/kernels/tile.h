// One thread's share of one tile: where it is, and a pass applied to it.
#pragma once

#include <utility>

#include "cuda/kernels/run.h"
#include "lanes/scalar_unit.h"

namespace nonlin::cuda {

template <class Pass, int kSize>
class TileShare {
 public:
  using Values = Run<kSize>;
  static constexpr int kPackets = packets_per_thread(Pass::kInputs);

  NL_DEVICE TileShare(const TilePlan& plan, uint32_t tile, int thread) : plan_(plan) {
    const Loop& loop = plan.loop;
    NL_UNROLL for (int i = 0; i < Pass::kOperands; ++i) start_[i] =
        reinterpret_cast<Address>(loop.data[i]);
    uint32_t tile_column = 0;
    uint32_t tile_row = 0;
    for (int g = 0; g < plan.grid_rank; ++g) {
      const int axis = plan.grid_axis[g];
      const uint32_t position = g + 1 < plan.grid_rank ? plan.grid_size[g].split(tile) : tile;
      if (axis == 0) {
        tile_column = position;
      } else if (axis == 1) {
        tile_row = position;
      } else {
        move(axis, position);
      }
    }
    const int bits = plan.column_bits;
    column = ((int64_t{tile_column} * kPackets << bits) + (thread & ((1 << bits) - 1))) *
                 Values::kCount -
             plan.head;
    row = (int64_t{tile_row} << (kBlockBits - bits)) + (thread >> bits);
    if (row > 0) move(1, row);
    move(0, column);
  }

  [[nodiscard]] NL_DEVICE Place place(int packet) const {
    const Axis* axes = plan_.loop.axes;
    return Place::at(column + packet * packet_distance(), row < axes[1].size ? axes[0].size : 0);
  }

  // Applies the pass and stores its results, except that the last output goes to `terms` if that is
  // not null. All loads are issued before anything waits for one.
  NL_DEVICE void apply(const Pass& pass, Values* terms = nullptr) const {
    if (place(0).remaining == 0) return;
    Packet packets[kPackets][Pass::kInputs];
    NL_UNROLL for (int p = 0; p < kPackets; ++p) {
      NL_UNROLL for (int i = 0; i < Pass::kInputs; ++i) {
        if (!is_weight(i)) packets[p][i] = load_packet<kSize>(address(i, p), stride(i), place(p));
      }
    }
    NL_UNROLL for (int p = 0; p < kPackets; ++p) {
      Values in[Pass::kInputs];
      NL_UNROLL for (int i = 0; i < Pass::kInputs; ++i) {
        in[i] = is_weight(i) ? Values::load_weight(address(i, p), stride(i), place(p), dtype(i))
                             : Values::unpack(packets[p][i], dtype(i));
      }
      Values out[Pass::kOutputs];
      evaluate(pass, in, out, std::make_index_sequence<Pass::kInputs>{});
      NL_UNROLL for (int i = Pass::kInputs; i < Pass::kOperands; ++i) {
        const Values& result = out[i - Pass::kInputs];
        if (terms != nullptr && i == Pass::kOperands - 1) {
          *terms = result;
        } else if (is_weight(i)) {
          result.store_weight(address(i, p), stride(i), place(p), dtype(i));
        } else {
          store_packet<kSize>(result.pack(dtype(i)), address(i, p), stride(i), place(p));
        }
      }
    }
  }

  int64_t column;  // Of its first element.
  int64_t row;

 private:
  template <size_t... kI>
  static NL_DEVICE void evaluate(const Pass& pass, const Values* in, Values* out,
                                 std::index_sequence<kI...> /*inputs*/) {
    NL_UNROLL for (int e = 0; e < Values::kCount; ++e) {
      const auto results = pass(Scalar<typename Values::T>(in[kI].value[e])...);
      NL_UNROLL for (int i = 0; i < Pass::kOutputs; ++i) out[i].value[e] = results.lanes[i].part[0];
    }
  }

  NL_DEVICE void move(int axis, int64_t steps) {
    NL_UNROLL for (int i = 0; i < Pass::kOperands; ++i) start_[i] +=
        steps * plan_.loop.axes[axis].stride[i];
  }

  static NL_DEVICE constexpr bool is_weight(int operand) {
    return (Pass::kWeights >> operand & 1) != 0;
  }
  [[nodiscard]] NL_DEVICE int packet_distance() const {
    return Values::kCount << plan_.column_bits;
  }
  [[nodiscard]] NL_DEVICE int64_t stride(int operand) const {
    return plan_.loop.axes[0].stride[operand];
  }
  [[nodiscard]] NL_DEVICE DType dtype(int operand) const { return plan_.loop.dtype[operand]; }
  [[nodiscard]] NL_DEVICE Address address(int operand, int packet) const {
    return start_[operand] + packet * packet_distance() * stride(operand);
  }

  const TilePlan& plan_;
  Address start_[Pass::kOperands];
};

// The kernel of an elementwise pass: a tile per block.
template <class Pass, int kSize>
struct MapBody {
  static constexpr int kThreads = kBlockThreads;
  TilePlan plan;
  Pass pass;

  NL_DEVICE void operator()(const Block<kThreads>& block) const {
    block.each_thread(
        [&](int thread) { TileShare<Pass, kSize>(plan, block.index(), thread).apply(pass); });
  }
};

}  // namespace nonlin::cuda
