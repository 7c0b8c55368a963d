// Errors to and from ONNX Runtime's C API.
#pragma once

#include <onnxruntime_c_api.h>

#include <exception>
#include <memory>
#include <stdexcept>

namespace nonlin::ort {

// The first with KernelContext_ParallelFor. Later runtimes serve it too, whatever the header's is.
inline constexpr uint32_t kApiVersion = 17;

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

inline bool succeeded(const OrtApi& api, OrtStatus* status) {
  return Owned<OrtStatus>(status, api.ReleaseStatus) == nullptr;
}

inline void check(const OrtApi& api, OrtStatus* status) {
  const Owned<OrtStatus> owned(status, api.ReleaseStatus);
  if (owned) throw std::runtime_error(api.GetErrorMessage(status));
}

// No exception may cross the C API.
template <class Body>
OrtStatus* status_of(const OrtApi& api, const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const std::invalid_argument& error) {
    return api.CreateStatus(ORT_INVALID_ARGUMENT, error.what());
  } catch (const std::exception& error) {
    return api.CreateStatus(ORT_FAIL, error.what());
  }
}

}  // namespace nonlin::ort
