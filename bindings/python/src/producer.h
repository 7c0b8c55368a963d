// What the binding knows about a type of argument: found out once, in Python, then cached.
#pragma once

#include "dlpack_v1.h"
#include "errors.h"

namespace nonlin::python {

struct Producer {
  nb::object host;  // A nonlin._hosts.Host, which serves the rare paths.
  bool has_dlpack = false;
  bool is_mutable = true;
  const dlpack::ExchangeApi* exchange = nullptr;

  // PyTorch's alone: the steps of a small call, to be taken without a Python frame.
  nb::object requires_grad;  // A descriptor.
  nb::object is_grad_enabled;
  nb::object is_neg;
  nb::object mark_written;

  [[nodiscard]] bool is_torch() const { return requires_grad.is_valid(); }
};

// The result lives as long as the process.
const Producer& producer_of(nb::handle object);

// A function of nonlin._hosts.
nb::object hosts_function(const char* name);

}  // namespace nonlin::python
