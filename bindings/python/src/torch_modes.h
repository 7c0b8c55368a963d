// The calling thread's modes, read from what PyTorch exports: asking through Python takes a tenth
// of a small call.
#pragma once

#include <cstdint>
#include <optional>

namespace nonlin::python {

struct TorchModes {
  uint64_t included_keys;  // A torch.func transform is one of these dispatch keys.
  int64_t dispatch_modes;
  bool has_function_mode;
  bool has_tracer;

  bool operator==(const TorchModes&) const = default;
};

// Nothing where PyTorch does not export them.
std::optional<TorchModes> torch_modes();

}  // namespace nonlin::python
