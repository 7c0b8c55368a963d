// Short cuts through PyTorch's stable C ABI: torch.empty alone takes about as long as a whole small
// op.
#pragma once

#include <optional>

#include "layout.h"
#include "torch_shim.h"

namespace nonlin::python::torch_tensors {

// A C++ reference to a tensor. PyTorch goes through the interpreter when the first is made and the
// last is dropped, so holding one makes the other uses of that tensor in a call cheaper.
class Reference {
 public:
  Reference() = default;
  explicit Reference(nb::handle tensor);

  // Nothing where PyTorch is older than 2.16.
  [[nodiscard]] std::optional<bool> is_neg() const;

 private:
  OwnedTensor tensor_;
};

// A new CPU tensor with the given dense layout, whose data pointer is then set. Null where Python
// has to make it: for a large tensor, an unusual dtype, or a PyTorch older than 2.14.
nb::object try_empty(Layout& layout);

}  // namespace nonlin::python::torch_tensors
