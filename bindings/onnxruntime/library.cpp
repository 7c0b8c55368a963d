// The library's entry point: makes the `nonlin` domain from the schema.
#include <deque>
#include <map>
#include <mutex>
#include <string_view>

#include "infer.h"
#include "kernel.h"

namespace nonlin::ort {
namespace {

constexpr const char* kDomain = "nonlin";
// Stored models import this opset. Ops and attributes may be added to it, but none may change.
constexpr int kOpset = 1;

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

OrtCustomOpInputOutputCharacteristic characteristic_of(const nonlin_argument& argument) {
  return argument.optional != 0 ? INPUT_OUTPUT_OPTIONAL : INPUT_OUTPUT_REQUIRED;
}

bool has_optional_input(const Operator& type) {
  const std::span inputs(type.signature().inputs, type.signature().num_inputs);
  return std::ranges::any_of(inputs, [](const auto& input) { return input.optional != 0; });
}

// An operator for one choice of element types. The runtime picks among those of one name.
class CustomOp : public OrtCustomOp {
 public:
  CustomOp(const OrtApi& api, const Operator& type, Overload types)
      : OrtCustomOp{}, api_(api), type_(type), types_(std::move(types)) {
    version = kApiVersion;
    GetName = [](Self op) { return of(op).type_.name.c_str(); };
    GetExecutionProviderType = [](Self) { return "CPUExecutionProvider"; };
    GetStartVersion = [](Self) { return kOpset; };
    describe_tensors();
    // The runtime makes this function's context from every input's type, even one that is absent.
    if (!has_optional_input(type)) {
      InferOutputShapeFn = [](Self op, OrtShapeInferContext* context) {
        return status_of(of(op).api_, [&] { infer_shape(of(op).api_, context, of(op).type_); });
      };
    }
    CreateKernelV2 = [](Self op, const OrtApi*, const OrtKernelInfo* info, void** kernel) {
      const CustomOp& self = of(op);
      return status_of(self.api_, [&] {
        *kernel = new Kernel(self.api_, info, self.type_, self.types_.inputs);
      });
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
    GetInputTypeCount = [](Self op) { return of(op).types_.inputs.size(); };
    GetInputType = [](Self op, size_t i) { return of(op).types_.inputs[i].onnx; };
    GetInputCharacteristic = [](Self op, size_t i) {
      return characteristic_of(of(op).type_.signature().inputs[i]);
    };
    GetInputMemoryType = [](Self, size_t) { return OrtMemTypeDefault; };
    GetOutputTypeCount = [](Self op) { return of(op).types_.outputs.size(); };
    GetOutputType = [](Self op, size_t i) { return of(op).types_.outputs[i].onnx; };
    GetOutputCharacteristic = [](Self op, size_t i) {
      return characteristic_of(of(op).type_.signature().outputs[i]);
    };
  }

  const OrtApi& api_;
  Operator type_;
  Overload types_;
};

class Domain {
 public:
  explicit Domain(const OrtApi& api) : api_(api) {
    check(api, api.CreateCustomOpDomain(kDomain, &domain_));
    for (size_t i = 0; const nonlin_op* op = nonlin_any_op_at(i); ++i) {
      // A stored model must not depend on what this process happened to define.
      if (op->defined != 0) continue;
      const std::string name = camel_case(op->name);
      add({name, op, NONLIN_FORWARD});
      const bool from_input = op->passes[NONLIN_BACKWARD] != nullptr;
      add({name + "Grad", op, from_input ? NONLIN_BACKWARD : NONLIN_BACKWARD_FROM_OUTPUT});
      if (op->passes[NONLIN_BACKWARD_AND_VALUE] != nullptr)
        add({name + "GradAndValue", op, NONLIN_BACKWARD_AND_VALUE});
    }
    for (const CustomOp& op : ops_) check(api, api.CustomOpDomain_Add(domain_, &op));
  }

  void add_to(OrtSessionOptions* options) const {
    check(api_, api_.AddCustomOpDomain(options, domain_));
  }

 private:
  void add(const Operator& type) {
    for (Overload& types : overloads_of(type)) ops_.emplace_back(api_, type, std::move(types));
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
