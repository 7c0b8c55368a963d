#include "torch_threads.h"

#include <dlfcn.h>
#include <unistd.h>

namespace nonlin::python {
namespace {

// From torch/csrc/stable/c/shim.h. Zero means success.
struct Pool {
  using Body = void (*)(int64_t begin, int64_t end, void* context);
  int32_t (*parallel_for)(int64_t begin, int64_t end, int64_t grain, Body body, void* context);
  int32_t (*num_threads)(uint32_t* count);
};

Pool load() {
  void* library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return {};
  return {reinterpret_cast<decltype(Pool::parallel_for)>(dlsym(library, "torch_parallel_for")),
          reinterpret_cast<decltype(Pool::num_threads)>(dlsym(library, "torch_get_num_threads"))};
}

const Pool& torch_pool() {
  static const Pool pool = load();
  return pool;
}

const pid_t kFirstProcess = getpid();

void parallel_for(void* /*pool*/, int64_t count, nonlin_range_fn body, void* arg) {
  // OpenMP's threads do not survive a fork, and a child would wait for them for ever.
  if (getpid() != kFirstProcess) return body(arg, 0, count);
  struct Work {
    nonlin_range_fn body;
    void* arg;
  } work{body, arg};
  const Pool::Body run = [](int64_t begin, int64_t end, void* context) {
    const auto& self = *static_cast<const Work*>(context);
    self.body(self.arg, begin, end);
  };
  // It fails only where the body throws, and the engine's never does.
  torch_pool().parallel_for(0, count, 1, run, &work);
}

}  // namespace

void use_torch_threads(nonlin_call& call) {
  const Pool& pool = torch_pool();
  uint32_t count = 0;
  if (pool.parallel_for == nullptr || pool.num_threads == nullptr) return;
  if (pool.num_threads(&count) != 0) return;
  call.num_threads = static_cast<int32_t>(count);
  call.parallel_for = parallel_for;
}

}  // namespace nonlin::python
