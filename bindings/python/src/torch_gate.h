// Decides whether a call on PyTorch tensors may go straight to a kernel. In Python, these checks
// would take a third as long as a small op.
#pragma once

#include "errors.h"

namespace nonlin::python {

// Defines torch_gate(types, dtypes, probes, forward_ad, is_grad_enabled), which gives a function of
// tensors (None is skipped). That returns 0 if one is not exactly of a listed type and dtype, if a
// probe returns something true, or if the module forward_ad has a level open; else 2 if autograd
// must record the call; else 1.
void define_torch_gate(nb::module_& module);

}  // namespace nonlin::python
