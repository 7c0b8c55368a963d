#include "torch_modes.h"

#include "torch_shim.h"

namespace nonlin::python {
namespace {

template <class Result>
auto find_getter(const char* name) {
  return reinterpret_cast<Result (*)()>(find_symbol(name));
}

}  // namespace

std::optional<TorchModes> torch_modes() {
  // For a thread-local variable, dlsym gives the calling thread's.
  thread_local const auto* const keys =
      static_cast<const uint64_t*>(find_symbol("_ZN3c104impl26raw_local_dispatch_key_setE"));
  static const auto dispatch =
      find_getter<int64_t>("_ZN3c104impl20TorchDispatchModeTLS9stack_lenEv");
  static const auto function = find_getter<bool>("_ZN2at4impl27torch_function_mode_enabledEv");
  // A reference to a shared pointer.
  static const auto tracer = find_getter<void* const*>("_ZN5torch3jit6tracer15getTracingStateEv");
  if (keys == nullptr || dispatch == nullptr || function == nullptr || tracer == nullptr) {
    return std::nullopt;
  }
  return TorchModes{*keys, dispatch(), function(), *tracer() != nullptr};
}

}  // namespace nonlin::python
