// The kernels that nonlin.torch.enable() registers with PyTorch's dispatcher.
#pragma once

#include "../errors.h"

namespace nonlin::python::aten {

// Kernels in the stable ABI's boxed form. They never enter the interpreter.
void define_stable_kernels(nb::module_& module);

// Callables for torch.library. The stable ABI cannot box a Scalar, so ops that take one use these.
void define_scalar_kernels(nb::module_& module);

}  // namespace nonlin::python::aten
