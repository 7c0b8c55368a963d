#include "torch_threads.h"

#include <unistd.h>

#include "torch_shim.h"

namespace nonlin::python {
namespace {

const pid_t kFirstProcess = getpid();

void parallel_for(void* /*pool*/, int64_t count, nonlin_range_fn body, void* arg) {
  // OpenMP's threads do not survive a fork, and a child would wait for them for ever.
  if (getpid() != kFirstProcess) return body(arg, 0, count);
  struct Work {
    nonlin_range_fn body;
    void* arg;
  } work{body, arg};
  const Shim::Body run = [](int64_t begin, int64_t end, void* context) {
    const auto& self = *static_cast<const Work*>(context);
    self.body(self.arg, begin, end);
  };
  // It fails only where the body throws, and the engine's never does.
  shim().parallel_for(0, count, 1, run, &work);
}

}  // namespace

void use_torch_threads(nonlin_call& call) {
  uint32_t count = 0;
  if (shim().missing != nullptr || shim().num_threads(&count) != 0) return;
  call.num_threads = static_cast<int32_t>(count);
  call.parallel_for = parallel_for;
}

}  // namespace nonlin::python
