#include "torch_shim.h"

#include <dlfcn.h>

namespace nonlin::python::torch_shim {
namespace {

// Larger results go through Python, where a failure to allocate has a proper exception.
constexpr uint64_t kMaxElements = 1 << 18;

// From torch/csrc/inductor/aoti_torch/c/shim.h and torch/csrc/stable/c/shim.h. Zero means success.
struct Shim {
  int32_t (*empty_strided)(int64_t rank, const int64_t* shape, const int64_t* strides,
                           int32_t dtype, int32_t device_type, int32_t device, void** tensor);
  int32_t (*data_pointer)(void* tensor, void** data);
  int32_t (*to_python)(void* tensor, void* type, void** object);
  int32_t (*from_python)(void* object, void** tensor);
  int32_t (*release)(void* tensor);
  int32_t (*is_neg)(void* tensor, bool* result);  // May be null.

  using Constant = int32_t (*)();
  Constant cpu, float64, float32, float16, bfloat16;
};

std::optional<Shim> load() {
  void* library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return std::nullopt;
  bool complete = true;
  const auto find = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    complete = complete && function != nullptr;
  };
  Shim shim{};
  find(shim.empty_strided, "aoti_torch_empty_strided");
  find(shim.data_pointer, "aoti_torch_get_data_ptr");
  find(shim.to_python, "torch_tensor_to_pyobject");
  find(shim.from_python, "torch_tensor_from_pyobject");
  find(shim.release, "aoti_torch_delete_tensor_object");
  find(shim.cpu, "aoti_torch_device_type_cpu");
  find(shim.float64, "aoti_torch_dtype_float64");
  find(shim.float32, "aoti_torch_dtype_float32");
  find(shim.float16, "aoti_torch_dtype_float16");
  find(shim.bfloat16, "aoti_torch_dtype_bfloat16");
  if (!complete) return std::nullopt;
  find(shim.is_neg, "torch_is_neg");
  return shim;
}

const std::optional<Shim>& loaded() {
  static const std::optional<Shim> shim = load();
  return shim;
}

Shim::Constant dtype_of(const Shim& shim, DLDataType dtype) {
  if (dtype.code == kDLBfloat) return shim.bfloat16;
  if (dtype.code != kDLFloat) return nullptr;
  if (dtype.bits == 64) return shim.float64;
  if (dtype.bits == 32) return shim.float32;
  return dtype.bits == 16 ? shim.float16 : nullptr;
}

}  // namespace

Reference::Reference(nb::handle tensor) {
  void* handle = nullptr;
  if (loaded() && loaded()->from_python(tensor.ptr(), &handle) == 0) tensor_.reset(handle);
}

void Reference::Release::operator()(void* tensor) const { loaded()->release(tensor); }

std::optional<bool> Reference::is_neg() const {
  bool result = false;
  if (!tensor_ || loaded()->is_neg == nullptr || loaded()->is_neg(tensor_.get(), &result) != 0) {
    return std::nullopt;
  }
  return result;
}

nb::object try_empty(Layout& layout) {
  const std::optional<Shim>& shim = loaded();
  if (!shim || !layout.on_cpu() || static_cast<uint64_t>(layout.size()) > kMaxElements) return {};
  const Shim::Constant dtype = dtype_of(*shim, layout.tensor.dtype);
  void* tensor = nullptr;
  if (dtype == nullptr ||
      shim->empty_strided(layout.tensor.ndim, layout.shape.data(), layout.strides.data(), dtype(),
                          shim->cpu(), 0, &tensor) != 0) {
    return {};
  }
  void* object = nullptr;
  layout.tensor.byte_offset = 0;
  if (shim->data_pointer(tensor, &layout.tensor.data) == 0) {
    shim->to_python(tensor, nullptr, &object);
  }
  shim->release(tensor);
  return nb::steal(static_cast<PyObject*>(object));
}

}  // namespace nonlin::python::torch_shim
