#include "torch_gate.h"

#include <algorithm>
#include <span>

namespace nonlin::python {
namespace {

enum Verdict : uint8_t { kClosed, kRun, kRecord };

// The entries of the tuple that the function is bound to.
enum Entry : uint8_t {
  kTypes,
  kDtypes,
  kProbes,
  kForwardAd,
  kIsGradEnabled,
  kLevelName,
  kDtypeName,
  kRequiresGradName
};

std::span<PyObject* const> items(PyObject* tuple) {
  return {PySequence_Fast_ITEMS(tuple), static_cast<size_t>(PyTuple_GET_SIZE(tuple))};
}

bool holds(PyObject* tuple, nb::handle item) {
  return std::ranges::count(items(tuple), item.ptr()) != 0;
}

bool returns_true(PyObject* function) {
  return PyObject_IsTrue(checked(PyObject_CallNoArgs(function)).ptr()) != 0;
}

Verdict judge(std::span<PyObject* const> entries, std::span<PyObject* const> tensors) {
  const auto get = [&](PyObject* object, Entry name) {
    return checked(PyObject_GetAttr(object, entries[name]));
  };
  if (std::ranges::any_of(items(entries[kProbes]), returns_true)) return kClosed;
  if (nb::cast<int>(get(entries[kForwardAd], kLevelName)) >= 0) return kClosed;
  bool requires_grad = false;
  for (PyObject* tensor : tensors) {
    if (tensor == Py_None) continue;
    if (!holds(entries[kTypes], nb::handle(tensor).type())) return kClosed;
    if (!holds(entries[kDtypes], get(tensor, kDtypeName))) return kClosed;
    requires_grad = requires_grad || get(tensor, kRequiresGradName).is(Py_True);
  }
  return requires_grad && returns_true(entries[kIsGradEnabled]) ? kRecord : kRun;
}

PyObject* gate(PyObject* self, PyObject* const* tensors, Py_ssize_t count) {
  return to_python_result([&] {
    return nb::int_(+judge(items(self), {tensors, static_cast<size_t>(count)}));
  });
}

nb::object make_gate(const nb::tuple& types, const nb::tuple& dtypes, const nb::tuple& probes,
                     nb::handle forward_ad, nb::handle is_grad_enabled) {
  static PyMethodDef method{"gate", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(gate)),
                            METH_FASTCALL, nullptr};
  const auto name = [](const char* text) { return checked(PyUnicode_InternFromString(text)); };
  const nb::tuple entries =
      nb::make_tuple(types, dtypes, probes, forward_ad, is_grad_enabled, name("_current_level"),
                     name("dtype"), name("requires_grad"));
  return checked(PyCFunction_New(&method, entries.ptr()));
}

}  // namespace

void define_torch_gate(nb::module_& module) { module.def("torch_gate", make_gate); }

}  // namespace nonlin::python
