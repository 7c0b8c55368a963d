// The loops of a row op's three stages. One loop serves rows that lie along the lanes and rows that
// lie across them: only how a row's numbers are read and written differs.
#pragma once

#include <utility>

#include "core/passes/select.h"
#include "cpu/kernels/unit.h"
#include "cpu/row_kernel.h"

namespace nonlin::NONLIN_ISA {

// A line is the registers that share their rows: one row along, or a register's worth across.
template <class T>
class Line {
 public:
  using One = Lanes<Unit<T>, 1>;
  using Four = Lanes<Unit<T>, 4>;
  static constexpr int kLanes = One::kCount;

  NL_FN explicit Line(const cpu::RowBatch& batch)
      : batch_(batch),
        across_(batch.pitch != 0),
        pitch_(across_ ? batch.pitch : kLanes),
        whole_(across_ ? batch.length : batch.length / kLanes),
        repeated_(across_ ? 0 : static_cast<int>(-batch.length & (kLanes - 1))) {}

  [[nodiscard]] NL_FN bool done() const { return row_ >= batch_.rows; }
  NL_FN void next() { row_ += across_ ? kLanes : 1; }

  [[nodiscard]] NL_FN T* start(int operand) const {
    return reinterpret_cast<T*>(batch_.data[operand] + row_ * batch_.row_stride[operand]);
  }
  [[nodiscard]] NL_FN int64_t pitch() const { return pitch_; }

  // Calls step(Four or One, offset) on the whole registers.
  template <class Step>
  NL_FN void each_step(Step step) const {
    int64_t i = 0;
    for (; i + 4 <= whole_; i += 4) step(Four(0), i * pitch_);
    for (; i < whole_; ++i) step(One(0), i * pitch_);
  }

  // A ragged row ends in a register that overlaps the one before it.
  [[nodiscard]] NL_FN bool ragged() const { return repeated_ != 0; }
  [[nodiscard]] NL_FN int64_t last_offset() const { return batch_.length - kLanes; }
  [[nodiscard]] NL_FN One without_overlap(One last) const {
    static constexpr T kIndices[cpu::kMaxLanes] = {0, 1, 2,  3,  4,  5,  6,  7,
                                                   8, 9, 10, 11, 12, 13, 14, 15};
    return zero_where(One::load(kIndices) < repeated_, last);
  }

  [[nodiscard]] NL_FN One read(const char* numbers) const {
    const T* own = reinterpret_cast<const T*>(numbers) + row_;
    return across_ ? One::load(own) : One(*own);
  }

  NL_FN void write_max(One max) const {
    T* own = reinterpret_cast<T*>(batch_.max) + row_;
    if (across_) return max.store(own);
    *own = Unit<T>::max_of_lanes(max.part[0]);
  }

  NL_FN void write_sum(int index, One sum) const {
    T* own = reinterpret_cast<T*>(batch_.sums[index]) + row_;
    if (across_) return sum.store(own);
    T lanes[kLanes];
    sum.store(lanes);
    Sum total = {};
    for (const T lane : lanes) total.add_term(lane);
    *own = static_cast<T>(total.value());
  }

 private:
  const cpu::RowBatch& batch_;
  bool across_;
  int64_t pitch_;
  int64_t whole_;
  int repeated_;
  int64_t row_ = 0;
};

template <class V, class One, int kCount>
NL_FN Results<V, kCount> repeated(const Results<One, kCount>& constants) {
  Results<V, kCount> wide;
#pragma GCC unroll 8
  for (int i = 0; i < kCount; ++i) wide.lanes[i] = V::repeat(constants.lanes[i].part[0]);
  return wide;
}

// One register from four, pairwise.
template <class One, class V, class Join>
NL_FN One fold(V v, Join join) {
  if constexpr (V::kRegisters == 1) {
    return v;
  } else {
    return join(join(One::of(v.part[0]), One::of(v.part[1])),
                join(One::of(v.part[2]), One::of(v.part[3])));
  }
}

template <class Pass, class T, class Inputs = std::make_index_sequence<Pass::kInputs>>
struct RowLoops;

template <class Pass, class T, size_t... kIn>
struct RowLoops<Pass, T, std::index_sequence<kIn...>> {
  using F = decltype(Pass::f);
  using One = typename Line<T>::One;

  static void find_max(const double* params, const cpu::RowBatch& batch) {
    const F f = make_pass<Pass, T>(params).f;
    const auto greater = [](One a, One b) NL_LAMBDA { return at_least(a, b); };
    for (Line<T> line(batch); !line.done(); line.next()) {
      const T* x = line.start(0);
      One max = -Format<T>::kInfinity;  // A NaN is passed over here; it spoils the sum anyway.
      line.each_step([&]<class V>(V, int64_t at) NL_LAMBDA {
        max = greater(max, fold<One>(f.key(V::load(x + at, line.pitch())), greater));
      });
      if (line.ragged()) max = greater(max, f.key(One::load(x + line.last_offset())));
      line.write_max(max);
    }
  }

  static void add_terms(const double* params, const cpu::RowBatch& batch) {
    const F f = make_pass<Pass, T>(params).f;
    for (Line<T> line(batch); !line.done(); line.next()) {
      const T* in[] = {line.start(kIn)...};
      T* kept = line.start(F::kInputs);
      const auto constants = start(f, line, batch);
      const auto terms_at = [&]<class V>(V, int64_t at) NL_LAMBDA {
        return f.terms(repeated<V>(constants), V::load(in[kIn] + at, line.pitch())...);
      };
      One high[kMaxRowSums] = {0, 0};
      One low[kMaxRowSums] = {0, 0};
      One last = 0;  // Made first, as in place its inputs are about to be overwritten.
      if (line.ragged()) {
        const auto terms = terms_at(One(0), line.last_offset());
        last = terms.lanes[0];
        for (int s = 0; s < F::kSums; ++s) high[s] = line.without_overlap(terms.lanes[s]);
      }
      line.each_step([&](auto lanes, int64_t at) NL_LAMBDA {
        const auto terms = terms_at(lanes, at);
        if constexpr (F::kKeepsTerm) terms.lanes[0].store(kept + at, line.pitch());
        for (int s = 0; s < F::kSums; ++s) {
          add_compensated(fold<One>(terms.lanes[s], [](One a, One b) NL_LAMBDA { return a + b; }),
                          high[s], low[s]);
        }
      });
      if (F::kKeepsTerm && line.ragged()) last.store(kept + line.last_offset());
      // After an infinity, low is NaN and means nothing.
      for (int s = 0; s < F::kSums; ++s)
        line.write_sum(s, select(low[s] == low[s], high[s] + low[s], high[s]));
    }
  }

  static void apply(const double* params, const cpu::RowBatch& batch) {
    const F f = make_pass<Pass, T>(params).f;
    for (Line<T> line(batch); !line.done(); line.next()) {
      const T* in[] = {line.start(F::kKeepsTerm ? F::kInputs : kIn)...};
      T* out[F::kOutputs];
      for (int i = 0; i < F::kOutputs; ++i) out[i] = line.start(F::kInputs + i);
      Results<One, F::kSums> sums;
      for (int s = 0; s < F::kSums; ++s) sums.lanes[s] = line.read(batch.sums[s]);
      const auto constants = f.finish(start(f, line, batch), sums);
      const auto results_at = [&]<class V>(V, int64_t at) NL_LAMBDA {
        return f.apply(repeated<V>(constants), V::load(in[kIn] + at, line.pitch())...);
      };
      const auto store = [&](const auto& results, int64_t at) NL_LAMBDA {
        for (int i = 0; i < F::kOutputs; ++i) results.lanes[i].store(out[i] + at, line.pitch());
      };
      const auto last = results_at(One(0), line.ragged() ? line.last_offset() : 0);
      line.each_step([&](auto lanes, int64_t at) NL_LAMBDA { store(results_at(lanes, at), at); });
      if (line.ragged()) store(last, line.last_offset());
    }
  }

  static NL_FN auto start(const F& f, const Line<T>& line, const cpu::RowBatch& batch) {
    return f.start(F::kFindsMax ? line.read(batch.max) : One(0));
  }

  static constexpr cpu::RowKernel kernel() {
    cpu::RowKernel stages = {nullptr, add_terms, apply, F::kSums, F::kKeepsTerm};
    if constexpr (F::kFindsMax) stages.find_max = find_max;
    return stages;
  }
};

template <class Pass, class T>
inline constexpr cpu::RowKernel kRowKernel = RowLoops<Pass, T>::kernel();

}  // namespace nonlin::NONLIN_ISA
