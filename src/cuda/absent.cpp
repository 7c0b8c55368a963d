// The CUDA back end of a build without CUDA.
#include "core/error.h"
#include "cuda/run.h"

namespace nonlin::cuda {

void run(const Job& job) {
  fail(NONLIN_ERROR_DEVICE, "the tensors are on CUDA device ", job.cuda_device,
       ", but nonlin was built without CUDA; build it with nvcc on the PATH");
}

size_t workspace_size(const Job& job) {
  run(job);
  return 0;
}

const char* describe() { return "not built"; }

}  // namespace nonlin::cuda
