// Runs calls on PyTorch's threads: a second pool would fight them for the cores.
#pragma once

#include "nonlin/nonlin.h"

namespace nonlin::python {

// Gives the call PyTorch's pool and thread count. Needs no GIL; PyTorch must be loaded.
void use_torch_threads(nonlin_call& call);

}  // namespace nonlin::python
