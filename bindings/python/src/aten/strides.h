// The strides that PyTorch's own kernels give to a result. Code that calls .view() relies on them.
#pragma once

#include <span>

#include "../layout.h"

namespace nonlin::python::aten {

void set_row_major_strides(Layout& result);

// Those of a pointwise op. The inputs have the result's rank, and their strides are read against
// the result's shape.
void set_pointwise_strides(Layout& result, std::span<const DLTensor> inputs);

}  // namespace nonlin::python::aten
