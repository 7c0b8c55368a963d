#include "cpu/reduce.h"

#include <algorithm>
#include <vector>

#include "core/plan.h"
#include "cpu/parallel.h"

namespace nonlin::cpu {

namespace {

constexpr int64_t kTilesPerTask = 32;  // At least: finishing a task can cost several tiles.
constexpr int64_t kEnoughTasks = 512;
constexpr int64_t kMaxPartials = 32768;  // 512 KiB.

// The tiles that share their channels are a group, and each group is cut into a fixed number of
// parts. A task sums one part in a fixed order; the parts are then added in order too.
class Reduction {
 public:
  Reduction(const Job& job, const Work& work)
      : work_(work),
        tiling_(work.tiling),
        writer_(job.sum_writer),
        gradient_(job.loop.data[job.loop.summed]),
        dtype_(tiling_.kernel_dtype[job.loop.summed]) {
    if (const int axis = tiling_.channel; axis >= 0) {
      channels_ = job.loop.axes[axis].size;
      stride_ = job.loop.axes[axis].stride[job.loop.summed];
      groups_ = tiling_.tiles_along(axis);
      group_width_ = axis == 0 ? tiling_.columns : axis == 1 ? tiling_.rows : 1;
    }
    group_tiles_ = tiling_.count / groups_;
    parts_ = std::max<int64_t>(1, std::min({group_tiles_ / kTilesPerTask, kEnoughTasks / groups_,
                                            kMaxPartials / channels_}));
    if (parts_ > 1) partials_.resize(parts_ * channels_);
  }

  [[nodiscard]] int64_t tasks() const { return groups_ * parts_; }

  void run_task(int64_t task, TileRunner& runner) {
    const int64_t group = task / parts_;
    const int64_t part = task % parts_;
    const int64_t begin = group * group_tiles_ + group_tiles_ * part / parts_;
    const int64_t end = group * group_tiles_ + group_tiles_ * (part + 1) / parts_;
    const int64_t first = group * group_width_;
    const int64_t width = std::min(group_width_, channels_ - first);

    Sum sums[kTileElements];
    if (tiling_.channel == 0) {
      sum_columns(begin, end, runner, width, sums);
    } else {
      sum_rows(begin, end, runner, width, sums);
    }
    for (int64_t c = 0; c < width; ++c) {
      if (parts_ > 1) {
        partials_[part * channels_ + first + c] = sums[c];
      } else {
        writer_.write(sums[c], gradient_ + (first + c) * stride_);
      }
    }
  }

  void finish() const {
    for (int64_t c = 0; c < channels_ && parts_ > 1; ++c) {
      Sum sum = partials_[c];
      for (int64_t part = 1; part < parts_; ++part) sum.add(partials_[part * channels_ + c]);
      writer_.write(sum, gradient_ + c * stride_);
    }
  }

 private:
  // A channel per row of a tile, or one for all of it.
  void sum_rows(int64_t begin, int64_t end, TileRunner& runner, int64_t width, Sum* sums) const {
    std::fill_n(sums, width, Sum{});
    for (int64_t index = begin; index < end; ++index) {
      const Tile tile = tiling_.tile(index);
      runner.run(tile);
      const int64_t length = tiling_.channel == 1 ? tile.columns : tile.rows * tile.columns;
      for (int64_t c = 0; c < width; ++c) {
        sums[c].add(
            work_.support.sum(dtype_, runner.terms() + c * length * size_of(dtype_), length));
      }
    }
  }

  // A channel per column. Whole tiles are added up first, so that narrow ones run at vector speed.
  void sum_columns(int64_t begin, int64_t end, TileRunner& runner, int64_t width, Sum* sums) const {
    alignas(kCacheLine) double high[kTileElements];
    alignas(kCacheLine) double low[kTileElements];
    std::fill_n(high, tiling_.rows * width, 0.0);
    std::fill_n(low, tiling_.rows * width, 0.0);
    for (int64_t index = begin; index < end; ++index) {
      const Tile tile = tiling_.tile(index);
      runner.run(tile);
      work_.support.add_each(dtype_, runner.terms(), tile.rows * width, high, low);
    }
    for (int64_t c = 0; c < width; ++c) sums[c] = {high[c], low[c]};
    for (int64_t row = 1; row < tiling_.rows; ++row) {
      for (int64_t c = 0; c < width; ++c)
        sums[c].add(Sum{high[row * width + c], low[row * width + c]});
    }
  }

  const Work& work_;
  const Tiling& tiling_;
  SumWriter writer_;
  char* gradient_;
  DType dtype_;  // Of the terms.
  int64_t channels_ = 1;
  int64_t stride_ = 0;
  int64_t groups_ = 1;
  int64_t group_width_ = 1;  // In channels.
  int64_t group_tiles_ = 0;
  int64_t parts_ = 0;
  std::vector<Sum> partials_;
};

}  // namespace

void run_reduction(const Job& job, const Work& work, int threads) {
  Reduction reduction(job, work);
  parallel_for(job, threads, reduction.tasks(), [&](int64_t begin, int64_t end) {
    TileRunner runner(work);
    for (int64_t task = begin; task < end; ++task) reduction.run_task(task, runner);
  });
  reduction.finish();
}

void write_empty_sums(const Job& job) {
  const Loop& loop = job.loop;
  const int axis = channel_axis(loop);
  const Axis channels = axis < 0 ? Axis{1, {}} : loop.axes[axis];
  for (int64_t c = 0; c < channels.size; ++c) {
    job.sum_writer.write({}, loop.data[loop.summed] + c * channels.stride[loop.summed]);
  }
}

}  // namespace nonlin::cpu
