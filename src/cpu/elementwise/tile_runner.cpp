#include "cpu/elementwise/tile_runner.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace nonlin::cpu {

namespace {

// Two streams at the same place in their pages, as large allocations are, take an AMD processor up
// to three times as long. So only the first of them bypasses the caches.
bool may_stream(const Strip& strip, int output) {
  constexpr uintptr_t kPage = 4096;
  constexpr uintptr_t kNear = 256;
  const auto address = [&](int i) { return reinterpret_cast<uintptr_t>(strip.data[i]); };
  bool may = address(output) % kCacheLine == 0;
  each_operand(strip.streamed, [&](int other) {
    may &= (address(output) - address(other) + kNear) % kPage > 2 * kNear;
  });
  return may;
}

}  // namespace

TileRunner::TileRunner(const Work& work, Totals* totals)
    : work_(work),
      tiling_(work.tiling),
      loop_(tiling_.loop),
      totals_(totals),
      stager_{work.support, halves_} {
  for (int i = 0; i < loop_.operands; ++i) {
    const Access access = tiling_.access[i];
    size_[i] = size_of(tiling_.kernel_dtype[i]);
    advance_[i] = access == Access::kDirect || access == Access::kBuffered ? size_[i] : 0;
    cached_from_[i] = nullptr;
    strip_.data[i] = buffers_[i] = buffer_memory_ + i * buffer_bytes(tiling_.capacity);
    strip_.advance[i] = ptrdiff_t{advance_[i]} * work.kernel.step;
    operands_by_access_[static_cast<int>(access)] |= 1U << i;
    if (access == Access::kAbsent && i < loop_.inputs)
      std::memset(buffers_[i], 0, kMaxStep * sizeof(double));
  }
}

TileRunner::~TileRunner() {
  if (work_.stream) work_.support.fence();
}

void TileRunner::run(const Tile& tile) {
  each(Access::kUniform, [&](int i) { repeat(i, tile.data[i]); });
  each(Access::kBuffered, [&](int i) {
    if (i < loop_.inputs) gather(i, tile.data[i], tile.rows, tile.columns);
  });

  const int64_t count = tile.rows * tile.columns;
  const int step = work_.kernel.step;
  int64_t done = work_.stream ? run_head(tile, count) : 0;
  const int64_t steps = (count - done) >> std::countr_zero(static_cast<unsigned>(step));
  if (steps > 0) run_steps(tile, done, steps);
  done += steps * step;
  if (done < count) run_part_step(tile, done, count - done);

  each(Access::kBuffered, [&](int i) {
    if (i < loop_.inputs) return;
    stager_.scatter(staged(i, tile.rows, tile.columns), block(i, tile.data[i]), loop_.dtype[i]);
  });
}

// Streaming stores need whole cache lines. Runs the elements before the first, and counts them.
int64_t TileRunner::run_head(const Tile& tile, int64_t count) {
  const int out = loop_.inputs;
  if (tiling_.access[out] != Access::kDirect) return 0;
  const auto past_line =
      static_cast<int64_t>(-reinterpret_cast<uintptr_t>(tile.data[out]) % kCacheLine);
  const int64_t head = std::min(count, past_line / size_[out]);
  for (int64_t done = 0; done < head; done += work_.kernel.step)
    run_part_step(tile, done, std::min<int64_t>(work_.kernel.step, head - done));
  return head;
}

char* TileRunner::position(const Tile& tile, int operand, int64_t element) {
  char* start = tiling_.access[operand] == Access::kDirect ? tile.data[operand] : buffers_[operand];
  return start + element * advance_[operand];
}

void TileRunner::run_steps(const Tile& tile, int64_t begin, int64_t steps) {
  strip_.steps = steps;
  each(Access::kDirect, [&](int i) { strip_.data[i] = tile.data[i] + begin * size_[i]; });
  if (work_.stream) {
    each(Access::kBuffered, [&](int i) { strip_.data[i] = buffers_[i] + begin * size_[i]; });
    strip_.streamed = 0;
    each(Access::kDirect, [&](int i) {
      if (i >= loop_.inputs && may_stream(strip_, i)) strip_.streamed |= 1U << i;
    });
  }
  if (totals_ == nullptr) return work_.kernel.run(work_.context, strip_);
  strip_.totals = totals_->from(begin);
  totals_->turn(begin);
  work_.kernel.run(work_.context, strip_);
  totals_->turn(-begin);
}

// Fewer elements than a step take the same kernel, through the buffers that direct operands do not
// otherwise use. So they get the same bits, and nothing outside a tensor is touched.
void TileRunner::run_part_step(const Tile& tile, int64_t begin, int64_t count) {
  Strip strip;
  strip.steps = 1;
  for (int i = 0; i < loop_.operands; ++i) {
    strip.advance[i] = 0;
    strip.data[i] = position(tile, i, begin);
    if (tiling_.access[i] != Access::kDirect) continue;
    if (i < loop_.inputs) {
      std::memset(buffers_[i], 0, static_cast<size_t>(work_.kernel.step) * size_[i]);
      std::memcpy(buffers_[i], strip.data[i], count * size_[i]);
    }
    strip.data[i] = buffers_[i];
  }
  if (totals_ == nullptr) {
    work_.kernel.run(work_.context, strip);
  } else {  // Totals that start at zero end as the terms, of which only some count.
    const int step = work_.kernel.step;
    alignas(kCacheLine) double terms[kMaxSums * 2 * kMaxStep];
    std::fill_n(terms, tiling_.sum_slots * 2 * step, 0.0);
    strip.totals = {terms, terms + step, false, 2 * step};
    work_.kernel.run(work_.context, strip);
    totals_->add(strip.totals, begin, count);
  }
  for (int i = loop_.inputs; i < loop_.operands; ++i) {
    if (tiling_.access[i] == Access::kDirect)
      std::memcpy(position(tile, i, begin), buffers_[i], count * size_[i]);
  }
}

Block TileRunner::block(int operand, char* data) const {
  return {data, loop_.axes[0].stride[operand], loop_.axes[1].stride[operand]};
}

Staged TileRunner::staged(int operand, int64_t rows, int64_t columns) {
  return {buffers_[operand], tiling_.kernel_dtype[operand], rows, columns, columns};
}

// A channel's weight changes with almost every tile, so this goes around the stager.
void TileRunner::repeat(int operand, const char* from) {
  if (cached_from_[operand] == from) return;
  cached_from_[operand] = from;
  const DType dtype = loop_.dtype[operand];
  if (dtype == tiling_.kernel_dtype[operand])
    return work_.support.repeat(size_[operand], from, buffers_[operand]);
  const auto wide = static_cast<float>(read_element(from, dtype));
  work_.support.repeat(sizeof(wide), &wide, buffers_[operand]);
}

void TileRunner::gather(int operand, char* from, int64_t rows, int64_t columns) {
  // A broadcast input, such as a weight, is often the same from tile to tile.
  const int64_t shape = rows * (kTileElements + 1) + columns;
  if (cached_from_[operand] == from && cached_shape_[operand] == shape) return;
  cached_from_[operand] = from;
  cached_shape_[operand] = shape;

  stager_.gather(block(operand, from), loop_.dtype[operand], staged(operand, rows, columns));
  const int64_t count = rows * columns;
  // Stale bytes under a part step could be subnormal, which is slow.
  if ((count & (work_.kernel.step - 1)) != 0 || work_.stream) {
    std::memset(buffers_[operand] + count * size_[operand], 0,
                static_cast<size_t>(work_.kernel.step) * size_[operand]);
  }
}

}  // namespace nonlin::cpu
