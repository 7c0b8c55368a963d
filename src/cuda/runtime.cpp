#include "cuda/runtime.h"

#include <cuda_runtime_api.h>

#include <mutex>
#include <set>
#include <string>

#include "core/error.h"

namespace nonlin::cuda {

namespace {

constexpr int kSharedBytesWithoutAsking = 48 << 10;
constexpr int kStaticSharedBytes = 12 << 10;  // The most that a kernel's exchanges take.

template <class... Parts>
void check(cudaError_t error, const Parts&... action) {
  if (error == cudaSuccess) return;
  (void)cudaGetLastError();  // It is reported here, so it must not be again.
  fail(NONLIN_ERROR_DEVICE, "CUDA could not ", action..., ": ", cudaGetErrorString(error), " (",
       cudaGetErrorName(error), ")");
}

}  // namespace

DeviceScope::DeviceScope(int device) {
  int current = 0;
  check(cudaGetDevice(&current), "find a driver and a device");
  if (current == device) return;
  check(cudaSetDevice(device), "use device ", device);
  previous_ = current;
}

DeviceScope::~DeviceScope() {
  if (previous_ >= 0) (void)cudaSetDevice(previous_);
}

void launch_kernel(const void* kernel, const void* argument, uint32_t blocks, int threads,
                   uint32_t shared_bytes, void* stream) {
  // Always the device's whole limit, so that launches from several threads cannot undo each
  // other's.
  if (shared_bytes > kSharedBytesWithoutAsking - kStaticSharedBytes) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               dynamic_shared_bytes()),
          "give the kernel its shared memory");
  }
  void* arguments[] = {const_cast<void*>(argument)};
  check(cudaLaunchKernel(kernel, dim3(blocks), dim3(threads), arguments, shared_bytes,
                         static_cast<cudaStream_t>(stream)),
        "launch the kernel");
}

int dynamic_shared_bytes() {
  int device = 0;
  int bytes = 0;
  check(cudaGetDevice(&device), "find the device");
  check(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device),
        "describe device ", device);
  return bytes - kStaticSharedBytes;
}

const char* device_name() {
  int device = 0;
  cudaDeviceProp properties;
  if (cudaGetDevice(&device) != cudaSuccess ||
      cudaGetDeviceProperties(&properties, device) != cudaSuccess) {
    (void)cudaGetLastError();
    return "no device";
  }
  static std::mutex mutex;
  static auto& names = *new std::set<std::string>;  // The C ABI's strings live for ever.
  const std::lock_guard lock(mutex);
  return names.emplace(properties.name).first->c_str();
}

}  // namespace nonlin::cuda
