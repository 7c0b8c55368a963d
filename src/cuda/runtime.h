// All that nonlin asks of the CUDA runtime. Tests replace it, and device.h, to run the kernels on
// the host.
#pragma once

#include <cstdint>

namespace nonlin::cuda {

// Makes a device current while it lives. Throws a Failure if there is no such device.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  int previous_ = -1;  // If it has to be restored.
};

// Enqueues a kernel that takes one argument. Throws a Failure if the runtime refuses.
void launch_kernel(const void* kernel, const void* argument, uint32_t blocks, int threads,
                   uint32_t shared_bytes, void* stream);

// The most shared memory that a launch on the current device may ask for.
int dynamic_shared_bytes();

// The current device's name, or "no device".
const char* device_name();

}  // namespace nonlin::cuda
