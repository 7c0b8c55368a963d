// The layouts of DLPack 1.x that the binding reads. They are declared here, under names of our own,
// because the system's dlpack.h may be as old as 0.6.
#pragma once

#include <dlpack/dlpack.h>

#include <cstddef>
#include <cstdint>

namespace nonlin::python::dlpack {

inline constexpr uint32_t kMajorVersion = 1;
inline constexpr uint64_t kReadOnly = 1;
inline constexpr uint64_t kCopied = 2;
inline constexpr uint8_t kBool = 6;

struct Version {
  uint32_t major;
  uint32_t minor;
};

struct Managed {
  Version version;
  void* manager;
  void (*deleter)(Managed* self);
  uint64_t flags;
  DLTensor tensor;
};

// Each function returns nonzero, with a Python exception set, when it fails.
struct ExchangeApi {
  Version version;
  const ExchangeApi* older;
  void* allocate;
  int (*export_managed)(void* object, Managed** out);
  void* import_managed;
  int (*export_view)(void* object, DLTensor* out);  // May be null.
  int (*current_stream)(DLDeviceType type, int32_t device, void** out);
};

#if defined(DLPACK_MAJOR_VERSION) && DLPACK_MAJOR_VERSION == 1
static_assert(offsetof(Managed, flags) == offsetof(DLManagedTensorVersioned, flags));
static_assert(offsetof(Managed, tensor) == offsetof(DLManagedTensorVersioned, dl_tensor));
#if DLPACK_MINOR_VERSION >= 2
static_assert(offsetof(ExchangeApi, current_stream) ==
              offsetof(DLPackExchangeAPI, current_work_stream));
#endif
#endif

}  // namespace nonlin::python::dlpack
