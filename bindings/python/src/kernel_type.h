// nonlin._core.Kernel: a callable for one pass of one op, and the base of nonlin.Pass.
#pragma once

#include "errors.h"

namespace nonlin::python {

nb::object make_kernel_type();

}  // namespace nonlin::python
