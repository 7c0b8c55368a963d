// Lends XLA's thread pool to the engine.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "nonlin/nonlin.h"
#include "xla/ffi/api/ffi.h"

namespace nonlin::jax {

// Tasks that any thread may claim. A helper may start after the call has ended, and finds none.
class Tasks {
 public:
  Tasks(int64_t count, nonlin_range_fn body, void* arg) : count_(count), body_(body), arg_(arg) {}

  void work() {
    for (int64_t task = next_++; task < count_; task = next_++) {
      body_(arg_, task, task + 1);
      if (++done_ == count_) done_.notify_one();
    }
  }

  void wait() const {
    for (int64_t done = done_; done < count_; done = done_) done_.wait(done);
  }

 private:
  int64_t count_;
  nonlin_range_fn body_;
  void* arg_;
  std::atomic<int64_t> next_ = 0;
  std::atomic<int64_t> done_ = 0;
};

// A nonlin_parallel_for. The caller may itself be one of the pool's threads, and all the others may
// be busy, so it works too, and waits only for tasks that have begun.
inline void parallel_for(void* pool, int64_t count, nonlin_range_fn body, void* arg) {
  const auto tasks = std::make_shared<Tasks>(count, body, arg);
  for (int64_t helper = 1; helper < count; ++helper) {
    static_cast<xla::ffi::ThreadPool*>(pool)->Schedule([tasks] { tasks->work(); });
  }
  tasks->work();
  tasks->wait();
}

}  // namespace nonlin::jax
