// Small PyTorch results, through PyTorch's stable C ABI: torch.empty alone takes about as long as
// a whole small op. The functions are looked up at run time, so the build needs no PyTorch.
#pragma once

#include "layout.h"

namespace nonlin::python::torch_shim {

// A new CPU tensor with the given dense layout, whose data pointer is then set. Null where Python
// has to make it: for a large tensor, an unusual dtype, or a PyTorch older than 2.14.
nb::object try_empty(Layout& layout);

}  // namespace nonlin::python::torch_shim
