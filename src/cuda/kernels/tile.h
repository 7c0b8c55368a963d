// One thread's share of one tile: where it is, and a pass applied to it.
#pragma once

#include <utility>

#include "cuda/kernels/launch.h"
#include "cuda/kernels/run.h"
#include "cuda/kernels/unit.h"

namespace nonlin::cuda {

template <class Pass, int kSize, int kPackets>
class TileShare {
 public:
  using Values = Run<kSize>;

  NL_DEVICE TileShare(const TilePlan& plan, uint32_t tile, int thread) : plan_(plan) {
    if (plan.flat) {
      row = 0;
      column = int64_t{tile} * (kPackets * kBlockThreads * Values::kCount) +
               (thread * Values::kCount - plan.head);
      NL_UNROLL for (Address& start : start_) start = column * kSize;
    } else {
      locate(tile, thread);
    }
    NL_UNROLL for (int i = 0; i < Pass::kOperands; ++i) start_[i] +=
        reinterpret_cast<Address>(plan.loop.data[i]);
  }

  // Applies the pass and stores its results, except that the last output's go to add_terms(), if
  // there is one. All loads are issued before anything waits for one.
  template <class AddTerms = std::nullptr_t>
  NL_DEVICE void apply(const Pass& pass, AddTerms add_terms = nullptr) const {
    const int64_t left = plan_.loop.axes[0].size - column;
    if (!has_row(0) || left <= 0) return;
    const bool whole = column >= 0 &&
                       left >= (kPackets - 1) * plan_.step_columns + Values::kCount &&
                       has_row(kPackets - 1);
    const bool regular = whole && (plan_.regular | Pass::kWeights) == (1U << Pass::kOperands) - 1;
    const auto is_regular = [&](int i) {
      return regular && (!is_weight(i) || (plan_.regular >> i & 1) != 0);
    };

    Packet packets[kPackets][Pass::kInputs];
    const auto each_input = [](auto visit) {
      NL_UNROLL for (int p = 0; p < kPackets; ++p) {
        NL_UNROLL for (int i = 0; i < Pass::kInputs; ++i) visit(i, p);
      }
    };
    const auto load_regular = [&](int i, int p) { return at_address<const Packet>(address(i, p)); };
    if (regular) {
      each_input(
          [&](int i, int p) { packets[p][i] = is_regular(i) ? load_regular(i, p) : Packet{}; });
    } else {
      each_input([&](int i, int p) {
        packets[p][i] =
            is_weight(i) ? Packet{} : load_packet<kSize>(address(i, p), stride(i), place(p));
      });
    }

    NL_UNROLL for (int p = 0; p < kPackets; ++p) {
      Values in[Pass::kInputs];
      NL_UNROLL for (int i = 0; i < Pass::kInputs; ++i) {
        in[i] = is_weight(i) && !is_regular(i)
                    ? Values::load_weight(address(i, p), stride(i), place(p), dtype(i))
                    : Values::unpack(packets[p][i], dtype(0));
      }
      Values out[Pass::kOutputs];
      evaluate(pass, in, out, std::make_index_sequence<Pass::kInputs>{});
      NL_UNROLL for (int i = Pass::kInputs; i < Pass::kOperands; ++i) {
        Values& result = out[i - Pass::kInputs];
        if constexpr (!std::is_null_pointer_v<AddTerms>) {
          if (i == Pass::kOperands - 1) {
            if (!whole) result.pad(place(p), 0);
            add_terms(result);
            continue;
          }
        }
        if (is_weight(i) && !is_regular(i)) {
          result.store_weight(address(i, p), stride(i), place(p), dtype(i));
        } else if (const Packet packet = result.pack(dtype(0)); is_regular(i)) {
          store_words(address(i, p), packet.word);
        } else {
          store_packet<kSize>(packet, address(i, p), stride(i), place(p));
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
      const auto results = pass(LanesOfSize<kSize>(in[kI].value[e])...);
      NL_UNROLL for (int i = 0; i < Pass::kOutputs; ++i) out[i].value[e] = results.lanes[i].part[0];
    }
  }

  NL_DEVICE void locate(uint32_t tile, int thread) {
    uint32_t tile_column = 0;
    uint32_t tile_row = 0;
    NL_NO_UNROLL for (int g = 0; g < plan_.grid_rank; ++g) {
      const int axis = plan_.grid_axis[g];
      const uint32_t position = g + 1 < plan_.grid_rank ? plan_.grid_size[g].split(tile) : tile;
      if (axis == 0) {
        tile_column = position;
      } else if (axis == 1) {
        tile_row = position;
      } else {
        move(axis, position);
      }
    }
    const int bits = plan_.column_bits;
    column = int64_t{tile_column} * plan_.tile_columns +
             ((thread & ((1 << bits) - 1)) * Values::kCount - plan_.head);
    row = int64_t{tile_row} * plan_.tile_rows + (thread >> bits);
    move(1, row);
    move(0, column);
  }

  NL_DEVICE void move(int axis, int64_t steps) {
    NL_UNROLL for (int i = 0; i < Pass::kOperands; ++i) start_[i] +=
        steps * plan_.loop.axes[axis].stride[i];
  }

  static NL_DEVICE constexpr bool is_weight(int operand) {
    return (Pass::kWeights >> operand & 1) != 0;
  }
  [[nodiscard]] NL_DEVICE bool has_row(int packet) const {
    return row + packet * plan_.step_rows < plan_.loop.axes[1].size;
  }
  [[nodiscard]] NL_DEVICE Place place(int packet) const {
    return Place::at(column + packet * plan_.step_columns,
                     has_row(packet) ? plan_.loop.axes[0].size : column);
  }
  [[nodiscard]] NL_DEVICE int64_t stride(int operand) const {
    return plan_.loop.axes[0].stride[operand];
  }
  [[nodiscard]] NL_DEVICE DType dtype(int operand) const { return plan_.loop.dtype[operand]; }
  [[nodiscard]] NL_DEVICE Address address(int operand, int packet) const {
    return start_[operand] + packet * plan_.step_bytes[operand];
  }

  const TilePlan& plan_;
  Address start_[Pass::kOperands] = {};
};

// The kernel of an elementwise pass: a tile per block.
template <class Pass, int kPackets, int kSize>
struct MapBody {
  static constexpr int kMostThreads = kBlockThreads;
  // A weight may be twice as wide as 16-bit data.
  static constexpr int kLeastBlocks = Pass::kWeights == 1 << 1 && kSize == 2 ? 4 : 0;
  TilePlan plan;
  Pass pass;

  NL_DEVICE void operator()() const {
    const Block block = this_block();
    block.each_thread([&](int thread) {
      TileShare<Pass, kSize, kPackets>(plan, block.index(), thread).apply(pass);
    });
  }
};

}  // namespace nonlin::cuda
