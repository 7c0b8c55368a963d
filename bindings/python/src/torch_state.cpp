#include "torch_state.h"

#include <algorithm>
#include <array>
#include <bit>
#include <span>

#include "call.h"
#include "kernel_type.h"
#include "torch_modes.h"

namespace nonlin::python {
namespace {

// The flags of nonlin.torch._route.
enum Flag : uint8_t { kNeedsGrad = 1, kIntercepted = 2, kForeign = 4 };

// The entries of the tuple that the function is bound to.
enum Entry : uint8_t {
  kTypes,
  kProbes,
  kIsNamed,
  kCudaWorks,
  kIsGradEnabled,
  kForwardAd,
  kLevelName,
  kRequiresGradName
};

using Objects = std::span<PyObject* const>;

Objects items(PyObject* tuple) {
  return {PySequence_Fast_ITEMS(tuple), static_cast<size_t>(PyTuple_GET_SIZE(tuple))};
}

bool returns_true(PyObject* function) {
  return PyObject_IsTrue(checked(PyObject_CallNoArgs(function)).ptr()) != 0;
}

// The probes are not asked again while the modes are those in which they last found nothing.
bool has_mode(Objects entries) {
  static std::optional<TorchModes> quiet;  // Guarded by the GIL.
  const std::optional<TorchModes> modes = torch_modes();
  if (modes && modes == quiet) return false;
  if (std::ranges::any_of(items(entries[kProbes]), returns_true)) return true;
  quiet = modes;
  return false;
}

bool is_float(DLDataType dtype) {
  return (dtype.code == kDLFloat && dtype.bits >= 16) || dtype.code == kDLBfloat;
}

// An allow-list: floats in strided memory of the tensor's own, where the engine can reach it.
bool suits_engine(Objects entries, nb::handle object, Tensor& tensor) {
  if (std::ranges::count(items(entries[kTypes]), object.type().ptr()) == 0) return false;
  if (entries[kIsNamed] != Py_None && call_python(entries[kIsNamed], object).is(Py_True)) {
    return false;
  }
  if (!tensor.peek_torch(object) || !is_float(tensor.layout().tensor.dtype)) return false;
  const Layout& layout = tensor.layout();
  if (!layout.on_cuda()) return layout.on_cpu();
  return call_python(entries[kCudaWorks], layout.tensor.device.device_id).is(Py_True);
}

// Borrows the tensors into `inputs`, for as long as they suit the engine.
int flags_of(Objects entries, PyObject* tensors, Inputs& inputs) {
  if (PyTuple_Check(tensors) == 0 || items(tensors).size() > kMaxInputs) {
    fail(PyExc_TypeError, "%s", "the tensors must be a tuple of a pass's inputs");
  }
  const auto get = [&](PyObject* object, Entry name) {
    return checked(PyObject_GetAttr(object, entries[name]));
  };
  const bool intercepted =
      has_mode(entries) || nb::cast<int>(get(entries[kForwardAd], kLevelName)) >= 0;
  const int context = intercepted ? kIntercepted : 0;
  bool requires_grad = false;
  size_t index = 0;
  for (PyObject* object : items(tensors)) {
    Tensor& tensor = inputs[index++];
    if (object == Py_None) continue;
    if (!suits_engine(entries, object, tensor)) return context | kForeign;
    requires_grad = requires_grad || get(object, kRequiresGradName).is(Py_True);
  }
  return context | (requires_grad && returns_true(entries[kIsGradEnabled]) ? kNeedsGrad : 0);
}

PyObject* state(PyObject* self, PyObject* tensors) {
  Inputs inputs;
  return to_python_result([&] { return nb::int_(flags_of(items(self), tensors, inputs)); });
}

// All that a plain eager call's route depends on, as bytes. None for any other call.
nb::object signature_of(Objects entries, PyObject* tensors, PyObject* params, Inputs& inputs) {
  if (PyTuple_Check(params) == 0) fail(PyExc_TypeError, "%s", "the parameters must be a tuple");
  const int flags = flags_of(entries, tensors, inputs);
  if (flags > kNeedsGrad) return nb::none();
  std::array<int64_t, 64> words;  // NOLINT(*-member-init): only the first `size` are read.
  size_t size = 0;
  const auto add = [&](int64_t word) { words[std::min(size++, words.size() - 1)] = word; };
  for (size_t i = 0; i < items(tensors).size(); ++i) {
    if (items(tensors)[i] == Py_None) continue;
    const DLTensor& tensor = inputs[i].layout().tensor;
    add(int64_t{tensor.device.device_id} << 40 | static_cast<int64_t>(i * 2 + flags) << 32 |
        tensor.device.device_type << 24 | tensor.dtype.code << 16 | tensor.dtype.bits << 8 |
        tensor.ndim);
    std::for_each_n(tensor.shape, tensor.ndim, add);
    std::for_each_n(tensor.strides, tensor.ndim, add);
  }
  for (PyObject* param : items(params)) {
    add(reinterpret_cast<intptr_t>(Py_TYPE(param)));
    if (PyFloat_CheckExact(param)) {
      add(std::bit_cast<int64_t>(PyFloat_AS_DOUBLE(param)));
    } else if (PyLong_Check(param) || PyUnicode_CheckExact(param)) {
      add(reinterpret_cast<intptr_t>(param));  // It cannot change, and the cache keeps it alive.
    } else {
      return nb::none();
    }
  }
  if (size > words.size()) return nb::none();
  return nb::bytes(words.data(), size * sizeof(int64_t));
}

// (tensors, params)
PyObject* signature(PyObject* self, PyObject* const* arguments, Py_ssize_t count) {
  return to_python_result([&] {
    if (count != 2) fail(PyExc_TypeError, "%s", "signature: takes 2 arguments");
    Inputs inputs;
    return signature_of(items(self), arguments[0], arguments[1], inputs);
  });
}

// (cache, tensors, params): for an entry (function, rest) of that signature, function(*tensors,
// *rest). None if the cache has none.
PyObject* repeat(PyObject* self, PyObject* const* arguments, Py_ssize_t count) {
  return to_python_result([&]() -> nb::object {
    if (count != 3) fail(PyExc_TypeError, "%s", "repeat: takes 3 arguments");
    Inputs inputs;
    const nb::object key = signature_of(items(self), arguments[1], arguments[2], inputs);
    const nb::object entry = nb::borrow(PyDict_GetItem(arguments[0], key.ptr()));
    if (!entry.is_valid()) return nb::none();
    const Objects tensors = items(arguments[1]);
    const Objects rest = items(PyTuple_GET_ITEM(entry.ptr(), 1));
    std::array<PyObject*, kMaxInputs + kMaxParams> values;  // NOLINT(*-member-init)
    std::ranges::copy(rest, std::ranges::copy(tensors, values.begin()).out);
    const Objects all(values.data(), tensors.size() + rest.size());
    PyObject* function = PyTuple_GET_ITEM(entry.ptr(), 0);
    if (const PassSignature* pass = signature_of_kernel(function)) {
      return run_pass(*pass, pass->bind(all, nullptr), inputs);
    }
    return checked(sleeping_at_shutdown(
        [&] { return PyObject_Vectorcall(function, all.data(), all.size(), nullptr); }));
  });
}

nb::tuple make_state(const nb::tuple& types, const nb::tuple& probes, nb::handle is_named,
                     nb::handle cuda_works, nb::handle is_grad_enabled, nb::handle forward_ad) {
  const auto fast = [](auto* function) {
    return reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(function));
  };
  static std::array<PyMethodDef, 3> methods{{{"state", state, METH_O, nullptr},
                                             {"signature", fast(signature), METH_FASTCALL, nullptr},
                                             {"repeat", fast(repeat), METH_FASTCALL, nullptr}}};
  const auto name = [](const char* text) { return checked(PyUnicode_InternFromString(text)); };
  const nb::tuple entries =
      nb::make_tuple(types, probes, is_named, cuda_works, is_grad_enabled, forward_ad,
                     name("_current_level"), name("requires_grad"));
  nb::list functions;
  for (PyMethodDef& each : methods)
    functions.append(checked(PyCFunction_New(&each, entries.ptr())));
  return nb::tuple(functions);
}

}  // namespace

void define_torch_state(nb::module_& module) {
  module.def("make_torch_state", make_state, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
             nb::arg(), nb::arg());
}

}  // namespace nonlin::python
