// The library's entry point: makes the `nonlin` domain from the schema.
#include <algorithm>
#include <deque>
#include <map>
#include <mutex>
#include <span>
#include <string_view>

#include "kernel.h"

namespace nonlin::ort {
namespace {

constexpr const char* kDomain = "nonlin";
// Stored models import this opset. Ops and attributes may be added to it, but none may change.
constexpr int kOpset = 1;

constexpr ElementType kFloat32 = {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, {kDLFloat, 32, 1}};
constexpr ElementType kTypes[] = {kFloat32,
                                  {ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE, {kDLFloat, 64, 1}},
                                  {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16, {kDLFloat, 16, 1}},
                                  {ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16, {kDLBfloat, 16, 1}}};

// leaky_relu becomes LeakyRelu.
std::string camel_case(std::string_view name) {
  std::string result;
  bool starts_word = true;
  for (const char letter : name) {
    const bool capital = starts_word && letter >= 'a' && letter <= 'z';
    if (letter != '_') result += capital ? static_cast<char>(letter - 'a' + 'A') : letter;
    starts_word = letter == '_';
  }
  return result;
}

bool is_weight(const nonlin_argument& argument) {
  return argument.role == NONLIN_ROLE_WEIGHT || argument.role == NONLIN_ROLE_ELEMENT_WEIGHT;
}

// An operator for one choice of element types. The runtime picks among those of one name.
class CustomOp : public OrtCustomOp {
 public:
  CustomOp(const OrtApi& api, const Operator& type, ElementType data, ElementType weight)
      : OrtCustomOp{}, api_(api), type_(type), signature_(*type.op->passes[type.pass]) {
    for (const nonlin_argument& input : std::span(signature_.inputs, signature_.num_inputs)) {
      input_types_.push_back(is_weight(input) ? weight : data);
    }
    version = kApiVersion;
    GetName = [](Self op) { return of(op).type_.name.c_str(); };
    GetExecutionProviderType = [](Self) { return "CPUExecutionProvider"; };
    GetStartVersion = [](Self) { return kOpset; };
    describe_tensors();
    InferOutputShapeFn = [](Self op, OrtShapeInferContext* context) {
      return status_of(of(op).api_, [&] { of(op).infer_shapes(context); });
    };
    CreateKernelV2 = [](Self op, const OrtApi*, const OrtKernelInfo* info, void** kernel) {
      const CustomOp& self = of(op);
      return status_of(
          self.api_, [&] { *kernel = new Kernel(self.api_, info, self.type_, self.input_types_); });
    };
    KernelComputeV2 = [](void* kernel, OrtKernelContext* context) {
      return static_cast<const Kernel*>(kernel)->compute(context);
    };
    KernelDestroy = [](void* kernel) { delete static_cast<Kernel*>(kernel); };
  }

 private:
  using Self = const OrtCustomOp*;

  static const CustomOp& of(Self op) { return *static_cast<const CustomOp*>(op); }

  void describe_tensors() {
    GetInputTypeCount = [](Self op) { return of(op).signature_.num_inputs; };
    GetInputType = [](Self op, size_t i) { return of(op).input_types_[i].onnx; };
    GetInputCharacteristic = [](Self, size_t) { return INPUT_OUTPUT_REQUIRED; };
    GetInputMemoryType = [](Self, size_t) { return OrtMemTypeDefault; };
    GetOutputTypeCount = [](Self op) { return of(op).signature_.num_outputs; };
    GetOutputType = [](Self op, size_t i) {
      return of(op).input_types_[of(op).signature_.outputs[i].like].onnx;
    };
    GetOutputCharacteristic = [](Self op, size_t i) {
      return of(op).signature_.outputs[i].optional != 0 ? INPUT_OUTPUT_OPTIONAL
                                                        : INPUT_OUTPUT_REQUIRED;
    };
  }

  // The runtime shows an unknown rank as rank 0, and would take an unknown length for a length of
  // -1. So only a shape is passed on in which each length has a value or a name.
  bool is_known(const OrtTensorTypeAndShapeInfo* shape) const {
    size_t rank = 0;
    check(api_, api_.GetDimensionsCount(shape, &rank));
    std::vector<int64_t> lengths(rank);
    std::vector<const char*> names(rank, "");
    check(api_, api_.GetDimensions(shape, lengths.data(), rank));
    check(api_, api_.GetSymbolicDimensions(shape, names.data(), rank));
    for (size_t d = 0; d < rank; ++d) {
      if (lengths[d] < 0 && *names[d] == '\0') return false;
    }
    return rank > 0;
  }

  // Only where an input surely has the result's shape: no halving, and no broadcasting.
  void infer_shapes(OrtShapeInferContext* context) const {
    const nonlin_argument& output = signature_.outputs[0];
    const bool broadcasts = type_.pass == NONLIN_FORWARD && signature_.num_inputs > 1 &&
                            signature_.inputs[1].role != NONLIN_ROLE_WEIGHT;
    if (broadcasts || output.role != NONLIN_ROLE_DATA) return;
    OrtTensorTypeAndShapeInfo* shape = nullptr;  // The context owns it.
    check(api_, api_.ShapeInferContext_GetInputTypeShape(context, output.like, &shape));
    if (is_known(shape)) check(api_, api_.ShapeInferContext_SetOutputTypeShape(context, 0, shape));
  }

  const OrtApi& api_;
  Operator type_;
  const nonlin_signature& signature_;
  std::vector<ElementType> input_types_;
};

class Domain {
 public:
  explicit Domain(const OrtApi& api) : api_(api) {
    check(api, api.CreateCustomOpDomain(kDomain, &domain_));
    for (size_t i = 0; const nonlin_op* op = nonlin_op_at(i); ++i) {
      const std::string name = camel_case(op->name);
      add({name, op, NONLIN_FORWARD});
      const bool from_input = op->passes[NONLIN_BACKWARD] != nullptr;
      add({name + "Grad", op, from_input ? NONLIN_BACKWARD : NONLIN_BACKWARD_FROM_OUTPUT});
    }
    for (const CustomOp& op : ops_) check(api, api.CustomOpDomain_Add(domain_, &op));
  }

  void add_to(OrtSessionOptions* options) const {
    check(api_, api_.AddCustomOpDomain(options, domain_));
  }

 private:
  void add(const Operator& type) {
    const nonlin_signature& signature = *type.op->passes[type.pass];
    const bool weighted =
        std::any_of(signature.inputs, signature.inputs + signature.num_inputs, is_weight);
    for (const ElementType& data : kTypes) {
      ops_.emplace_back(api_, type, data, data);
      if (weighted && data.dlpack.bits == 16) ops_.emplace_back(api_, type, data, kFloat32);
    }
  }

  const OrtApi& api_;
  OrtCustomOpDomain* domain_ = nullptr;
  std::deque<CustomOp> ops_;
};

// One for each runtime in the process. None is ever freed: a session may outlive static objects.
const Domain& domain_for(const OrtApi& api) {
  static std::mutex mutex;
  static auto* domains = new std::map<const OrtApi*, Domain>;
  const std::lock_guard lock(mutex);
  return domains->try_emplace(&api, api).first->second;
}

}  // namespace
}  // namespace nonlin::ort

extern "C" NONLIN_API OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                   const OrtApiBase* base) {
  const OrtApi* api = base->GetApi(nonlin::ort::kApiVersion);
  if (api == nullptr) {
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "nonlin needs ONNX Runtime 1.17 or later");
  }
  return nonlin::ort::status_of(*api, [&] { nonlin::ort::domain_for(*api).add_to(options); });
}
