// One thread's share of one tile: where it is, and a pass applied to it.
#pragma once

#include <utility>

#include "core/passes/pass.h"
#include "cuda/kernels/launch.h"
#include "cuda/kernels/panel.h"
#include "cuda/kernels/run.h"
#include "cuda/kernels/unit.h"

namespace nonlin::cuda {

// A pass may be compiled for plans in which all of a thread's elements have the same weights. What
// follows from the weights alone is then computed once.
template <class Pass>
inline constexpr bool kHasSteadyWeights = requires {
  requires Pass::kSteadyWeights;
};

// See core/passes/with_value.h.
template <class Pass>
inline constexpr bool kGivesValue = requires {
  requires Pass::kGivesValue;
};

template <class Pass, int kSize, int kPackets>
class TileShare {
 public:
  using Values = Run<kSize>;
  using Plan = Packed<TileGrid, Pass::kOperands>;

  // The weights among a pass's inputs. The other entries are unused.
  struct Weights {
    Values of[Pass::kInputs];
  };

  TileShare() = default;

  NL_DEVICE TileShare(const Plan& plan, uint32_t tile, int thread) : plan_(&plan), thread_(thread) {
    NL_UNROLL for (int i = 0; i < Pass::kOperands; ++i) start_[i] =
        reinterpret_cast<Address>(plan.loop.data[i]);
    if (tile - plan.first_flat < plan.flat_tiles) {
      whole_ = ~0U;
      row = 0;
      column = int64_t{tile} * (kPackets * kBlockThreads * Values::kCount) +
               (thread * Values::kCount - plan.head);
      NL_UNROLL for (Address& start : start_) start += column * kSize;
    } else {
      locate(tile);
    }
  }

  // The block must wait for these copies before apply().
  NL_DEVICE void copy_panels() const {
    const int right = Panel<kSize>::columns_to_source(thread_);
    const int down = Panel<kSize>::rows_to_source(thread_);
    int inside = kPackets;
    if (row + down >= plan_->row_limit || column + right >= plan_->column_limit) {
      NL_NO_UNROLL for (inside = 0; inside < kPackets - 1; ++inside) {
        if (row + (down + inside * plan_->step_rows) >= plan_->loop.axes[1].size ||
            column + (right + inside * plan_->step_columns) >= plan_->loop.axes[0].size)
          break;
      }
    }
    NL_UNROLL for (int i = 0; i < Pass::kInputs; ++i) {
      if (!is_paneled(i)) continue;
      Address source = start_[i] + right * stride(i) + int64_t{down * kSize};
      NL_UNROLL for (int p = 0; p < kPackets; ++p, source += plan_->step_bytes[i]) {
        Panel<kSize>::copy(i * kPackets + p, thread_, source, p < inside);
      }
    }
  }

  // Those of its first packet.
  [[nodiscard]] NL_DEVICE Weights weights() const {
    Weights weights = {};
    NL_UNROLL for (int i = 0; i < Pass::kInputs; ++i) {
      if (!is_wide(i)) continue;
      if constexpr (kHasSteadyWeights<Pass>) {
        if (address(i, 0) != 0 && place(0).remaining > 0)
          weights.of[i] = Values::repeated(address(i, 0), dtype(i));
      } else {
        weights.of[i] = Values::load_wide(address(i, 0), stride(i), place(0), dtype(i));
      }
    }
    return weights;
  }

  // Applies the pass and stores its results. All loads are issued before anything waits for one.
  // A sum, or a pass with steady weights, gives the weights that all its packets share. A sum takes
  // the terms of each summed output in turn in add_terms(sum, terms).
  template <class AddTerms = std::nullptr_t>
  NL_DEVICE void apply(const Pass& pass, const Weights& weights = {},
                       AddTerms add_terms = nullptr) const {
    constexpr bool kSums = !std::is_null_pointer_v<AddTerms>;
    const unsigned regular = plan_->regular & whole_;
    const auto is_regular = [&](int i) { return (regular >> i & 1) != 0; };

    Packet packets[kPackets][Pass::kInputs];
    const auto load_each = [&](int i, auto load) {
      NL_UNROLL for (int p = 0; p < kPackets; ++p) {
        packets[p][i] = !is_wide(i)               ? load(p)
                        : !kSums && is_regular(i) ? load_regular(i, p)
                                                  : Packet{};
      }
    };
    if ((~(regular | Pass::kWide) & kInputBits) == 0) {
      NL_UNROLL for (int i = 0; i < Pass::kInputs; ++i) {
        load_each(i, [&](int p) { return load_regular(i, p); });
      }
    } else {
      if (whole_ == 0 && (!has_row(0) || column >= plan_->loop.axes[0].size)) return;
      NL_UNROLL for (int i = 0; i < Pass::kInputs; ++i) {
        if (is_paneled(i)) {
          load_each(i, [&](int p) { return Panel<kSize>::read(i * kPackets + p, thread_); });
        } else if (Pass::kWide == 0 && Pass::kInputs > 1 && is_regular(i)) {
          load_each(i, [&](int p) { return load_regular(i, p); });
        } else {
          load_each(i,
                    [&](int p) { return load_packet<kSize>(address(i, p), stride(i), place(p)); });
        }
      }
    }

    NL_UNROLL for (int p = 0; p < kPackets; ++p) {
      Values in[Pass::kInputs];
      NL_UNROLL for (int i = 0; i < Pass::kInputs; ++i) {
        if (is_wide(i) && (kSums || kHasSteadyWeights<Pass>)) {
          in[i] = weights.of[i];
        } else if (is_wide(i) && !is_regular(i)) {
          in[i] = load_weights(i, p);
        } else {
          in[i] = Values::unpack(packets[p][i], dtype(0));
        }
      }
      Values out[Pass::kOutputs];
      evaluate(pass, in, out, std::make_index_sequence<Pass::kInputs>{});
      int sum = 0;
      NL_UNROLL for (int i = Pass::kInputs; i < Pass::kOperands; ++i) {
        Values& result = out[i - Pass::kInputs];
        if constexpr (kSums) {
          if (has_operand(Pass::kSummed, i)) {
            if (whole_ == 0) result.pad(place(p), 0);
            add_terms(sum++, result);
            continue;
          }
        }
        if (is_wide(i) && !is_regular(i)) {
          result.store_wide(address(i, p), stride(i), place(p), dtype(i));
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
  static constexpr unsigned kInputBits = (1U << Pass::kInputs) - 1;
  static constexpr bool kExact = (Pass::kWide & ~kInputBits) != 0;

  template <size_t... kI>
  static NL_DEVICE void evaluate(const Pass& pass, const Values* in, Values* out,
                                 std::index_sequence<kI...> /*inputs*/) {
    NL_UNROLL for (int e = 0; e < Values::kCount; ++e) {
      const auto results = pass(LanesOfSize<kSize, kExact>(in[kI].value[e])...);
      NL_UNROLL for (int i = 0; i < Pass::kOutputs; ++i) out[i].value[e] = results.lanes[i].part[0];
      if constexpr (kSize == 2 && kExact && kGivesValue<Pass>)
        out[Pass::kOutputs - 1].value[e] = value(pass, in[kI].value[e]...);
    }
  }

  // A forward pass is never exact, and a value beside exact gradients must still have its bits.
  template <class... Inputs>
  static NL_DEVICE float value(const Pass& pass, float /*grad*/, Inputs... inputs) {
    return pass.value(LanesOfSize<kSize, false>(inputs)...).part[0];
  }

  NL_DEVICE void locate(uint32_t tile) {
    uint32_t tile_column = plan_->tiles_along[0].split(tile);
    uint32_t tile_row = plan_->tiles_along[1].split(tile);
    NL_NO_UNROLL for (int g = 0; g < plan_->grid_rank; ++g) {
      move(plan_->grid_axis[g], plan_->grid_size[g].split(tile));
    }
    if constexpr (Pass::kWide != 0) {
      if (plan_->channel_axis == 0) tile_column = tile;
      if (plan_->channel_axis == 1) tile_row = tile;
    }
    const int bits = plan_->column_bits;
    column = int64_t{tile_column} * plan_->tile_columns +
             ((thread_ & ((1 << bits) - 1)) * Values::kCount - plan_->head);
    row = int64_t{tile_row} * plan_->tile_rows + (static_cast<uint32_t>(thread_) >> bits);
    move(1, row);
    move(0, column);
    const bool whole =
        column >= 0 && row < plan_->row_limit && column + Values::kCount <= plan_->column_limit;
    whole_ = whole ? ~0U : 0;
  }

  NL_DEVICE void move(int axis, int64_t steps) {
    NL_UNROLL for (int i = 0; i < Pass::kOperands; ++i) start_[i] +=
        steps * plan_->loop.axes[axis].stride[i];
  }

  static NL_DEVICE constexpr bool is_wide(int operand) { return has_operand(Pass::kWide, operand); }
  [[nodiscard]] NL_DEVICE bool is_paneled(int input) const {
    return Pass::kWide == 0 && (plan_->paneled >> input & 1) != 0;
  }
  [[nodiscard]] NL_DEVICE bool has_row(int packet) const {
    return row + packet * plan_->step_rows < plan_->loop.axes[1].size;
  }
  [[nodiscard]] NL_DEVICE Place place(int packet) const {
    return Place::at(column + packet * plan_->step_columns,
                     has_row(packet) ? plan_->loop.axes[0].size : column);
  }
  [[nodiscard]] NL_DEVICE int64_t stride(int operand) const {
    return plan_->loop.axes[0].stride[operand];
  }
  [[nodiscard]] NL_DEVICE DType dtype(int operand) const { return plan_->loop.dtype[operand]; }
  [[nodiscard]] NL_DEVICE Address address(int operand, int packet) const {
    return start_[operand] + packet * plan_->step_bytes[operand];
  }
  [[nodiscard]] NL_DEVICE Packet load_regular(int input, int packet) const {
    return at_address<const Packet>(address(input, packet));
  }
  // A packet of one channel needs no place, if it is whole.
  [[nodiscard]] NL_DEVICE Values load_weights(int input, int packet) const {
    const Address from = address(input, packet);
    if (has_operand(plan_->repeated & whole_, input)) return Values::repeated(from, dtype(input));
    return Values::load_wide(from, stride(input), place(packet), dtype(input));
  }

  const Plan* plan_;
  int thread_;
  unsigned whole_;  // All ones if its packets lie wholly inside the tensor, else 0.
  Address start_[Pass::kOperands];
};

// The kernel of an elementwise pass: a tile per block.
template <class Pass, int kPackets, int kSize>
struct MapBody {
  static constexpr int kMostThreads = kBlockThreads;
  // A weight may be twice as wide as 16-bit data. Left to guess, the compiler spills such a pass,
  // and one with the gradients of several weights, or of one weight and several other tensors.
  static constexpr bool kIsLarge = kCountOf<Pass::kSummed> > 1 ||
                                   (Pass::kSummed != 0 && Pass::kInputs > 4);
  static constexpr int kLeastBlocks = kIsLarge                                               ? 1
                                      : Pass::kWide != 0 && Pass::kInputs == 2 && kSize == 2 ? 3
                                                                                             : 0;
  Packed<TileGrid, Pass::kOperands> plan;
  Pass pass;

  NL_DEVICE void operator()() const {
    const Block block = this_block();
    Block::Each<TileShare<Pass, kSize, kPackets>> shares;
    block.each_thread([&](int thread) { shares[thread] = {plan, block.index(), thread}; });
    if (Pass::kWide == 0 && plan.paneled != 0) {
      block.each_thread([&](int thread) { shares[thread].copy_panels(); });
      block.await_copies();
    }
    if constexpr (kHasSteadyWeights<Pass>) {
      block.each_thread([&](int thread) { shares[thread].apply(pass, shares[thread].weights()); });
    } else {
      block.each_thread([&](int thread) { shares[thread].apply(pass); });
    }
  }
};

}  // namespace nonlin::cuda
