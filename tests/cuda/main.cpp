#include <iostream>
#include <string>

#include "cuda/device_backend.h"

int main(int argc, char** argv) {
  constexpr int kSkipped = 77;
  testing::InitGoogleTest(&argc, argv);
  const std::string device = nonlin_info("cuda");
  if (device == "no device") {
    std::cout << "Skipped: there is no CUDA device, or no driver.\n";
    return kSkipped;
  }
  std::cout << "Device: " << device << "\n";
  // While one small allocation lives, the driver keeps the page from which it serves the others.
  const proof::DeviceMemory anchor = proof::try_allocate(1);
  proof::set_backend(proof::device_backend());
  return RUN_ALL_TESTS();
}
