#include "torch_tensors.h"

namespace nonlin::python::torch_tensors {
namespace {

// Larger results go through Python, where a failure to allocate has a proper exception.
constexpr uint64_t kMaxElements = 1 << 18;

bool converts_objects(const Shim& torch) {
  return torch.missing == nullptr && torch.from_python != nullptr && torch.to_python != nullptr;
}

std::optional<int32_t> dtype_of(const Shim& torch, DLDataType dtype) {
  if (dtype.code == kDLBfloat) return torch.bfloat16;
  if (dtype.code != kDLFloat) return std::nullopt;
  if (dtype.bits == 64) return torch.float64;
  if (dtype.bits == 32) return torch.float32;
  if (dtype.bits == 16) return torch.float16;
  return std::nullopt;
}

}  // namespace

Reference::Reference(nb::handle tensor) {
  const Shim& torch = shim();
  void* handle = nullptr;
  if (converts_objects(torch) && torch.from_python(tensor.ptr(), &handle) == 0) {
    tensor_.reset(handle);
  }
}

std::optional<bool> Reference::is_neg() const {
  bool result = false;
  if (!tensor_ || shim().is_neg == nullptr || shim().is_neg(tensor_.get(), &result) != 0) {
    return std::nullopt;
  }
  return result;
}

nb::object try_empty(Layout& layout) {
  const Shim& torch = shim();
  if (!converts_objects(torch) || !layout.on_cpu()) return {};
  if (static_cast<uint64_t>(layout.size()) > kMaxElements) return {};
  const std::optional<int32_t> dtype = dtype_of(torch, layout.tensor.dtype);
  void* handle = nullptr;
  if (!dtype || torch.empty_strided(layout.tensor.ndim, layout.shape.data(), layout.strides.data(),
                                    *dtype, torch.cpu, 0, &handle) != 0) {
    return {};
  }
  const OwnedTensor tensor(handle);
  void* object = nullptr;
  layout.tensor.byte_offset = 0;
  if (torch.mutable_data(handle, &layout.tensor.data) == 0) {
    torch.to_python(handle, nullptr, &object);
  }
  return nb::steal(static_cast<PyObject*>(object));
}

}  // namespace nonlin::python::torch_tensors
