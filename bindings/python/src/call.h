// One call of a pass: borrow the tensors, allocate the results, run.
#pragma once

#include "arguments.h"

namespace nonlin::python {

// The result, or a tuple of them where the pass has several.
nb::object run_pass(const PassSignature& signature, const Arguments& arguments);

}  // namespace nonlin::python
