// The benchmark's copy for large tensors. memcpy bypasses the caches only above a size that follows
// from the whole chip's cache, and NumPy's ufuncs never do.
#pragma once

#include <nanobind/nanobind.h>

namespace nonlin::python {

// Defines stream_copy(target, first, second=None), if this processor has the instructions. It
// writes first, or first | second, with streaming stores. All are byte arrays of one length.
void define_stream_copy(nanobind::module_& module);

}  // namespace nonlin::python
