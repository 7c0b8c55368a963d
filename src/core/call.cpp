#include "core/call.h"

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "core/error.h"

namespace nonlin {

namespace {

const PassSchema& schema_of(const Op& op, int pass) {
  if (pass < 0 || pass >= NONLIN_PASS_COUNT) {
    fail(NONLIN_ERROR_VALUE, "pass is ", pass, "; it must be a nonlin_pass");
  }
  if (op.passes[pass] == nullptr) fail(NONLIN_ERROR_TYPE, "the op has no such pass");
  return static_cast<const PassSchema&>(*op.passes[pass]);
}

}  // namespace

nonlin_call read_call(const nonlin_call* given) {
  // The first release's struct ends with workspace_size. A field that is added must mean its
  // default when it is zero, and leave no padding.
  constexpr size_t kFirstSize = offsetof(nonlin_call, workspace_size) + sizeof(size_t);
  constexpr size_t kMaxSize = 4096;  // A larger one was never set, so its tail must not be read.
  if (given == nullptr) fail(NONLIN_ERROR_VALUE, "call is null");
  const size_t size = given->struct_size;
  if (size == sizeof(nonlin_call)) return *given;
  if (size < kFirstSize || size > kMaxSize || size % alignof(nonlin_call) != 0) {
    fail(NONLIN_ERROR_VALUE, "struct_size is ", size,
         ", which no release's nonlin_call has; start from NONLIN_CALL_INIT");
  }
  const auto* bytes = reinterpret_cast<const unsigned char*>(given);
  for (size_t at = sizeof(nonlin_call); at < size; ++at) {
    if (bytes[at] == 0) continue;
    fail(NONLIN_ERROR_VALUE, "struct_size is ", size, " and the call sets a field at byte ", at,
         ", but this library knows only the first ", sizeof(nonlin_call),
         " bytes; use a library as new as the header");
  }
  nonlin_call call = {};
  std::memcpy(&call, given, std::min(size, sizeof(call)));
  return call;
}

const char* suffix_of(int pass) {
  constexpr const char* kSuffixes[] = {"",
                                       ".backward",
                                       ".backward_from_output",
                                       ".double_backward",
                                       ".double_backward_from_output",
                                       ".backward_and_value"};
  return pass >= 0 && pass < NONLIN_PASS_COUNT ? kSuffixes[pass] : "";
}

CallTensors::CallTensors(const Op& op, const nonlin_call& call)
    : schema(schema_of(op, call.pass)), signature(schema.signature) {
  if (call.order < 1 || call.order > schema.max_order) {
    fail(NONLIN_ERROR_VALUE, "order is ", call.order, "; it must be from 1 to ", schema.max_order);
  }
  if (call.num_inputs != schema.num_inputs || call.num_outputs != schema.num_outputs) {
    fail(NONLIN_ERROR_TYPE, "takes ", schema.num_inputs, " inputs and ", schema.num_outputs,
         " outputs, but got ", call.num_inputs, " and ", call.num_outputs);
  }
  if (call.inputs == nullptr) fail(NONLIN_ERROR_VALUE, "inputs is null");
}

bool CallTensors::read_type(int operand, const DLTensor* tensor, int64_t least_size) {
  const nonlin_argument& argument = schema.arguments[operand];
  if (tensor == nullptr) {
    if (argument.optional != 0) return false;
    fail(NONLIN_ERROR_VALUE, argument.name, " is null; it is required");
  }
  view[operand].read(*tensor, argument.name, (signature.indices >> operand & 1) != 0, least_size);
  given |= 1U << operand;
  return true;
}

}  // namespace nonlin
