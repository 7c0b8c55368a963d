// Raising Python exceptions from C++.
#pragma once

#include <nanobind/nanobind.h>

#include <new>

#include "gil.h"
#include "nonlin/nonlin.h"

namespace nonlin::python {

namespace nb = nanobind;

// Takes the format of PyUnicode_FromFormat.
template <class... Values>
[[noreturn]] void fail(PyObject* type, const char* format, Values... values) {
  PyErr_Format(type, format, values...);
  nb::raise_python_error();
}

// Owns a new reference from the C API, where null means that an exception is set.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) nb::raise_python_error();
  return nb::steal(result);
}

// Python code gives up the GIL at any point, so all of it is called through this.
template <class... Values>
nb::object call_python(nb::handle function, const Values&... values) {
  return sleeping_at_shutdown([&] { return function(values...); });
}

inline void check(nonlin_status status) {
  switch (status) {
    case NONLIN_OK:
      return;
    case NONLIN_ERROR_VALUE:
      fail(PyExc_ValueError, "%s", nonlin_last_error());
    case NONLIN_ERROR_TYPE:
      fail(PyExc_TypeError, "%s", nonlin_last_error());
    case NONLIN_ERROR_MEMORY:
      fail(PyExc_MemoryError, "%s", nonlin_last_error());
    default:
      fail(PyExc_RuntimeError, "%s", nonlin_last_error());
  }
}

// For a function that Python calls directly: the new reference, or null with an exception set.
template <class Body>
PyObject* to_python_result(const Body& body) {
  try {
    return body().release().ptr();
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

// Runs `step`, and puts the pass and the argument before the message of what it refuses.
template <class Step>
void blaming(nb::handle pass, const char* argument, const Step& step) {
  try {
    sleeping_at_shutdown([&] { return step(), true; });
  } catch (const nb::python_error& error) {
    const bool wrong_type = error.matches(PyExc_TypeError);
    if (!wrong_type && !error.matches(PyExc_ValueError) && !error.matches(PyExc_OverflowError) &&
        !error.matches(PyExc_BufferError)) {
      throw;
    }
    fail(wrong_type ? PyExc_TypeError : PyExc_ValueError, "%U: %s: %S", pass.ptr(), argument,
         error.value().ptr());
  }
}

}  // namespace nonlin::python
