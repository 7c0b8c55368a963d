#include "cpu/tile_runner.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace nonlin::cpu {

TileRunner::TileRunner(const Work& work)
    : work_(work), tiling_(work.tiling), loop_(tiling_.loop), stager_{work.support, halves_} {
  for (int i = 0; i < loop_.operands; ++i) {
    const Route route = tiling_.route[i];
    size_[i] = size_of(tiling_.kernel_dtype[i]);
    advance_[i] = route == Route::kUniform || route == Route::kAbsent ? 0 : size_[i];
    held_[i] = nullptr;
    if (route == Route::kAbsent && i < loop_.inputs)
      std::memset(buffers_[i], 0, kMaxStep * sizeof(double));
  }
}

TileRunner::~TileRunner() {
  if (work_.stream) work_.support.fence();
}

void TileRunner::run(const Tile& tile) {
  const int64_t count = tile.rows * tile.columns;
  const int step = work_.kernel.step;
  for (int i = 0; i < loop_.inputs; ++i) {
    if (tiling_.route[i] == Route::kUniform) repeat(i, tile.data[i]);
    if (tiling_.route[i] == Route::kBuffered) gather(i, tile.data[i], tile.rows, tile.columns);
  }

  // Streaming stores need whole cache lines.
  int64_t done = 0;
  if (const int out = loop_.inputs; work_.stream && tiling_.route[out] == Route::kDirect) {
    const auto past_line =
        static_cast<int64_t>(-reinterpret_cast<uintptr_t>(tile.data[out]) % kCacheLine);
    for (const int64_t head = std::min(count, past_line / size_[out]); done < head;) {
      const int64_t part = std::min<int64_t>(step, head - done);
      run_part_step(tile, done, part);
      done += part;
    }
  }
  const int64_t steps = (count - done) >> std::countr_zero(static_cast<unsigned>(step));
  if (steps > 0) run_steps(tile, done, steps);
  done += steps * step;
  if (done < count) run_part_step(tile, done, count - done);

  for (int i = loop_.inputs; i < loop_.operands; ++i) {
    if (tiling_.route[i] != Route::kBuffered) continue;
    stager_.scatter(staged(i, tile.rows, tile.columns), block(i, tile.data[i]), loop_.dtype[i]);
  }
}

char* TileRunner::position(const Tile& tile, int operand, int64_t element) {
  char* start = tiling_.route[operand] == Route::kDirect ? tile.data[operand] : buffers_[operand];
  return start + element * advance_[operand];
}

void TileRunner::run_steps(const Tile& tile, int64_t begin, int64_t steps) {
  Strip strip;
  strip.steps = steps;
  strip.streamed = 0;
  for (int i = 0; i < loop_.operands; ++i) {
    strip.data[i] = position(tile, i, begin);
    strip.advance[i] = ptrdiff_t{advance_[i]} * work_.kernel.step;
    if (work_.stream && i >= loop_.inputs && tiling_.route[i] == Route::kDirect &&
        reinterpret_cast<uintptr_t>(strip.data[i]) % kCacheLine == 0) {
      strip.streamed |= 1U << i;
    }
  }
  work_.kernel.run(work_.context, strip);
}

// Fewer elements than a step take the same kernel, through the buffers that direct operands do not
// otherwise use. So they get the same bits, and nothing outside a tensor is touched.
void TileRunner::run_part_step(const Tile& tile, int64_t begin, int64_t count) {
  Strip strip = {{}, {}, 1, 0};
  for (int i = 0; i < loop_.operands; ++i) {
    strip.data[i] = position(tile, i, begin);
    if (tiling_.route[i] != Route::kDirect) continue;
    if (i < loop_.inputs) {
      std::memset(buffers_[i], 0, static_cast<size_t>(work_.kernel.step) * size_[i]);
      std::memcpy(buffers_[i], strip.data[i], count * size_[i]);
    }
    strip.data[i] = buffers_[i];
  }
  work_.kernel.run(work_.context, strip);
  for (int i = loop_.inputs; i < loop_.operands; ++i) {
    if (tiling_.route[i] == Route::kDirect)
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
  if (held_[operand] == from) return;
  held_[operand] = from;
  visit_dtype(loop_.dtype[operand], [&]<class Storage>(Storage) {
    const Storage value = *reinterpret_cast<const Storage*>(from);
    const auto fill = [&]<class T>(T element) {
      std::fill_n(reinterpret_cast<T*>(buffers_[operand]), kMaxStep, element);
    };
    size_[operand] == sizeof(Storage) ? fill(value) : fill(widen(value));
  });
}

void TileRunner::gather(int operand, char* from, int64_t rows, int64_t columns) {
  // A broadcast input, such as a weight, is often the same from tile to tile.
  const int64_t shape = rows * (kTileElements + 1) + columns;
  if (held_[operand] == from && held_shape_[operand] == shape) return;
  held_[operand] = from;
  held_shape_[operand] = shape;

  stager_.gather(block(operand, from), loop_.dtype[operand], staged(operand, rows, columns));
  const int64_t count = rows * columns;
  // Stale bytes under a part step could be subnormal, which is slow.
  if ((count & (work_.kernel.step - 1)) != 0 || work_.stream) {
    std::memset(buffers_[operand] + count * size_[operand], 0,
                static_cast<size_t>(work_.kernel.step) * size_[operand]);
  }
}

}  // namespace nonlin::cpu
