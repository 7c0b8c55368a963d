// The kernel of a row op: the three stages of math/row.h.
#pragma once

#include <utility>

#include "cuda/kernels/combine.h"
#include "cuda/kernels/run.h"
#include "cuda/row_plan.h"
#include "lanes/scalar_unit.h"

namespace nonlin::cuda {

// One thread's packets of one row.
template <int kInputs, int kOperands, int kSize>
class RowShare {
 public:
  using Values = Run<kSize>;

  NL_DEVICE RowShare(const RowPlan& plan, uint32_t block, int thread, Packet* cache)
      : plan_(plan), cache_(cache + (plan.cache_bytes > 0 ? thread : 0)) {
    const Loop& loop = plan.loop;
    const int row_bits = kBlockBits - plan.lane_bits;
    const int row =
        plan.lane_shift == 0 ? thread >> plan.lane_bits : thread & ((1 << row_bits) - 1);
    NL_UNROLL for (int i = 0; i < kOperands; ++i) start_[i] =
        reinterpret_cast<Address>(loop.data[i]);
    length_ = plan.along.size;
    for (int d = 0; d < loop.rank; ++d) {
      int64_t position = plan.grid_size[d].split(block);
      if (d == 0) position = (position << row_bits) + row;
      if (position >= loop.axes[d].size) length_ = 0;
      NL_UNROLL for (int i = 0; i < kOperands; ++i) start_[i] += position * loop.axes[d].stride[i];
    }
    // From the offset and not the address, so that the order of the sum depends on the layout
    // alone.
    const Address offset = start_[kInputs] - reinterpret_cast<Address>(loop.data[kInputs]);
    const int head = plan.aligns ? static_cast<int>(offset % kPacketBytes) / kSize : 0;
    first_column_ =
        (thread >> plan.lane_shift & ((1 << plan.lane_bits) - 1)) * Values::kCount - head;
  }

  // Reads the thread's packets into its own slots of shared memory, several at a time.
  NL_DEVICE void fill_cache() const {
    constexpr int kAtOnce = kInputs == 1 ? 4 : 2;
    const auto trips = static_cast<int>(plan_.trips);
    for (int first = 0; first < trips; first += kAtOnce) {
      Packet packets[kAtOnce][kInputs];
      NL_UNROLL for (int t = 0; t < kAtOnce; ++t) {
        NL_UNROLL for (int i = 0; i < kInputs; ++i) packets[t][i] = load(i, first + t);
      }
      NL_UNROLL for (int t = 0; t < kAtOnce; ++t) {
        NL_UNROLL for (int i = 0; i < kInputs; ++i) {
          if (first + t < trips) slot(i, first + t) = packets[t][i];
        }
      }
    }
  }

  // Calls visit(inputs, place, trip) for each of its packets.
  template <class Visit>
  NL_DEVICE void each_packet(Visit visit) const {
    for (int64_t trip = 0; column(trip) < length_; ++trip) {
      Values in[kInputs];
      NL_UNROLL for (int i = 0; i < kInputs; ++i) {
        const Packet packet =
            plan_.cache_bytes > 0 ? slot(i, static_cast<int>(trip)) : load(i, trip);
        in[i] = Values::unpack(packet, plan_.loop.dtype[i]);
      }
      visit(in, place(trip), trip);
    }
  }

  NL_DEVICE void store(const Values& values, int operand, int64_t trip) const {
    store_packet<kSize>(values.pack(plan_.loop.dtype[operand]), address(operand, trip),
                        plan_.along.stride[operand], place(trip));
  }

 private:
  [[nodiscard]] NL_DEVICE int64_t column(int64_t trip) const {
    return first_column_ + (trip * Values::kCount << plan_.lane_bits);
  }
  [[nodiscard]] NL_DEVICE Place place(int64_t trip) const {
    return length_ > 0 ? Place::at(column(trip), length_) : Place{0, 0};
  }
  [[nodiscard]] NL_DEVICE Address address(int operand, int64_t trip) const {
    return start_[operand] + column(trip) * plan_.along.stride[operand];
  }
  [[nodiscard]] NL_DEVICE Packet load(int input, int64_t trip) const {
    if (place(trip).remaining == 0) return {};
    return load_packet<kSize>(address(input, trip), plan_.along.stride[input], place(trip));
  }
  [[nodiscard]] NL_DEVICE Packet& slot(int input, int trip) const {
    return cache_[(trip * kInputs + input) * kBlockThreads];
  }

  const RowPlan& plan_;
  Packet* cache_;
  Address start_[kOperands];
  int64_t length_;  // 0 for a thread that has no row.
  int first_column_;
};

template <class Pass, int kSize, class Inputs = std::make_index_sequence<Pass::kInputs>>
struct RowBody;

template <class Pass, int kSize, size_t... kIn>
struct RowBody<Pass, kSize, std::index_sequence<kIn...>> {
  static constexpr int kThreads = kBlockThreads;
  static constexpr int kCount = Run<kSize>::kCount;
  using Threads = Block<kThreads>;
  using F = decltype(Pass::f);
  using T = ComputeOfSize<kSize>;
  using V = Scalar<T>;
  using Values = Run<kSize>;
  using Share = RowShare<Pass::kInputs, Pass::kOperands, kSize>;

  RowPlan plan;
  Pass pass;

  struct Sums {
    Sum of[F::kSums];
  };

  NL_DEVICE void operator()(const Threads& block) const {
    const auto share = [&](int thread) {
      return Share(plan, block.index(), thread, block.template shared<Packet>());
    };
    const int lanes = ((1 << plan.lane_bits) - 1) << plan.lane_shift;

    Threads::Each<T> max;
    block.each_thread([&](int thread) {
      if (plan.cache_bytes > 0) share(thread).fill_cache();
      max[thread] = find_max(share(thread));
    });
    if constexpr (F::kFindsMax) combine(block, max, lanes, [](T& a, T b) { a = b > a ? b : a; });

    Threads::Each<Sums> sums;
    block.each_thread([&](int thread) { sums[thread] = add_terms(share(thread), max[thread]); });
    combine(block, sums, lanes, [](Sums& a, const Sums& b) {
      NL_UNROLL for (int s = 0; s < F::kSums; ++s) a.of[s].add(b.of[s]);
    });

    block.each_thread([&](int thread) { apply(share(thread), max[thread], sums[thread]); });
  }

 private:
  [[nodiscard]] NL_DEVICE T find_max(const Share& share) const {
    V max = -Format<T>::kInfinity;
    if constexpr (F::kFindsMax) {
      share.each_packet([&](const Values* in, Place place, int64_t /*trip*/) {
        NL_UNROLL for (int e = 0; e < kCount; ++e) {
          if (place.holds(e)) max = at_least(max, pass.f.key(V(in[0].value[e])));
        }
      });
    }
    return max.part[0];
  }

  [[nodiscard]] NL_DEVICE Sums add_terms(const Share& share, T max) const {
    const auto constants = pass.f.start(V(max));
    Sums sums = {};
    share.each_packet([&](const Values* in, Place place, int64_t /*trip*/) {
      NL_UNROLL for (int e = 0; e < kCount; ++e) {
        const auto terms = pass.f.terms(constants, V(in[kIn].value[e])...);
        NL_UNROLL for (int s = 0; s < F::kSums; ++s) sums.of[s].add_term(
            place.holds(e) ? terms.lanes[s].part[0] : T{0});
      }
    });
    return sums;
  }

  NL_DEVICE void apply(const Share& share, T max, const Sums& sums) const {
    Results<V, F::kSums> totals;
    NL_UNROLL for (int s = 0; s < F::kSums; ++s) totals.lanes[s] = sums.of[s].value();
    const auto constants = pass.f.start(V(max));
    const auto finished = pass.f.finish(constants, totals);
    const auto results_of = [&](auto... in) {
      if constexpr (F::kKeepsTerm) {
        return pass.f.apply(finished, pass.f.terms(constants, in...).lanes[0]);
      } else {
        return pass.f.apply(finished, in...);
      }
    };
    share.each_packet([&](const Values* in, Place /*place*/, int64_t trip) {
      Values out[Pass::kOutputs];
      NL_UNROLL for (int e = 0; e < kCount; ++e) {
        const auto results = results_of(V(in[kIn].value[e])...);
        NL_UNROLL for (int i = 0; i < Pass::kOutputs; ++i) out[i].value[e] =
            results.lanes[i].part[0];
      }
      NL_UNROLL for (int i = 0; i < Pass::kOutputs; ++i)
          share.store(out[i], Pass::kInputs + i, trip);
    });
  }
};

}  // namespace nonlin::cuda
