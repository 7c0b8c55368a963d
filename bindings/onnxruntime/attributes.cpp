#include "attributes.h"

#include <span>
#include <string>
#include <variant>

namespace nonlin::ort {
namespace {

struct Absent {};
struct OtherKind {};
using Value = std::variant<Absent, int64_t, double, std::string, OtherKind>;

class Reader {
 public:
  Reader(const OrtApi& api, const OrtKernelInfo* info, const std::string& op_type)
      : api_(api), info_(info), op_type_(op_type) {}

  [[noreturn]] void refuse(const char* name, const std::string& cause) const {
    throw std::invalid_argument("nonlin." + op_type_ + ": attribute " + name + " " + cause);
  }

  int32_t integer(const char* name, int32_t fallback, int32_t least, int32_t most) const {
    const Value value = find(name);
    if (std::holds_alternative<Absent>(value)) return fallback;
    const auto* number = std::get_if<int64_t>(&value);
    if (number == nullptr || *number < least || *number > most) {
      refuse(name, "must be an int from " + std::to_string(least) + " to " + std::to_string(most));
    }
    return static_cast<int32_t>(*number);
  }

  double param(const nonlin_param& param) const {
    const Value value = find(param.name);
    if (std::holds_alternative<Absent>(value)) {
      if (param.required != 0) refuse(param.name, "is required");
      return param.default_value;
    }
    if (param.kind == NONLIN_PARAM_CHOICE) return choice(param, std::get_if<std::string>(&value));
    if (const auto* number = std::get_if<int64_t>(&value)) return static_cast<double>(*number);
    if (param.kind == NONLIN_PARAM_DIM) refuse(param.name, "must be an int");
    if (const auto* number = std::get_if<double>(&value)) return *number;
    refuse(param.name, "must be a float, an int, or a float64 tensor of one element");
  }

 private:
  double choice(const nonlin_param& param, const std::string* given) const {
    std::string allowed;
    for (size_t i = 0; i < param.num_choices; ++i) {
      if (given != nullptr && *given == param.choices[i]) return static_cast<double>(i);
      allowed.append(i == 0 ? "\"" : ", \"").append(param.choices[i]).append("\"");
    }
    refuse(param.name, "must be one of " + allowed);
  }

  // The API does not tell an absent attribute from one of another kind, so each kind is tried.
  Value find(const char* name) const {
    int64_t integer = 0;
    if (succeeded(api_, api_.KernelInfoGetAttribute_int64(info_, name, &integer))) return integer;
    float real = 0;
    if (succeeded(api_, api_.KernelInfoGetAttribute_float(info_, name, &real))) return double{real};
    size_t size = 0;
    if (succeeded(api_, api_.KernelInfoGetAttribute_string(info_, name, nullptr, &size))) {
      std::string text(size, '\0');
      check(api_, api_.KernelInfoGetAttribute_string(info_, name, text.data(), &size));
      text.pop_back();
      return text;
    }
    OrtAllocator* allocator = nullptr;
    check(api_, api_.GetAllocatorWithDefaultOptions(&allocator));
    OrtValue* tensor = nullptr;
    if (succeeded(api_, api_.KernelInfoGetAttribute_tensor(info_, name, allocator, &tensor))) {
      return only_double(Owned<OrtValue>(tensor, api_.ReleaseValue).get());
    }
    if (succeeded(api_, api_.KernelInfoGetAttributeArray_float(info_, name, nullptr, &size)) ||
        succeeded(api_, api_.KernelInfoGetAttributeArray_int64(info_, name, nullptr, &size))) {
      return OtherKind{};
    }
    return Absent{};
  }

  // ONNX's float attributes have 32 bits: a tensor is the only way to hold 64.
  Value only_double(OrtValue* tensor) const {
    OrtTensorTypeAndShapeInfo* about = nullptr;
    check(api_, api_.GetTensorTypeAndShape(tensor, &about));
    const Owned<OrtTensorTypeAndShapeInfo> owned(about, api_.ReleaseTensorTypeAndShapeInfo);
    ONNXTensorElementDataType type{};
    check(api_, api_.GetTensorElementType(about, &type));
    size_t count = 0;
    check(api_, api_.GetTensorShapeElementCount(about, &count));
    if (type != ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE || count != 1) return OtherKind{};
    void* data = nullptr;
    check(api_, api_.GetTensorMutableData(tensor, &data));
    return *static_cast<const double*>(data);
  }

  const OrtApi& api_;
  const OrtKernelInfo* info_;
  const std::string& op_type_;
};

}  // namespace

Attributes read_attributes(const OrtApi& api, const OrtKernelInfo* info, const Operator& type) {
  const Reader reader(api, info, type.name);
  const nonlin_op& op = *type.op;
  Attributes attributes;
  for (const nonlin_param& param : std::span(op.params, op.num_params)) {
    attributes.params.push_back(reader.param(param));
  }
  attributes.flatten = op.family == NONLIN_ROW && reader.integer("flatten", 0, 0, 1) != 0;
  attributes.pass = type.pass;
  if (type.pass == NONLIN_FORWARD || type.pass == NONLIN_BACKWARD_AND_VALUE) return attributes;

  const bool from_output =
      reader.integer("from_output", type.pass == NONLIN_BACKWARD ? 0 : 1, 0, 1) != 0;
  attributes.pass = from_output ? NONLIN_BACKWARD_FROM_OUTPUT : NONLIN_BACKWARD;
  const nonlin_signature* signature = op.passes[attributes.pass];
  if (signature == nullptr) {
    reader.refuse("from_output", from_output
                                     ? "must be 0: the output does not determine the gradient"
                                     : "must be 1: the gradient is taken from the output");
  }
  attributes.order = reader.integer("order", 1, 1, signature->max_order);
  return attributes;
}

}  // namespace nonlin::ort
