#include "harness/call.h"

#include <stdexcept>
#include <utility>

namespace proof {
namespace {

Backend*& current_backend() {
  static Backend cpu;
  static Backend* current = &cpu;
  return current;
}

DLTensor borrow(Tensor& tensor) {
  const int bytes = format(tensor.dtype).bytes;
  DLTensor view{};
  view.ndim = static_cast<int>(tensor.shape.size());
  view.dtype = {static_cast<uint8_t>(tensor.dtype == Dtype::kBfloat16 ? kDLBfloat : kDLFloat),
                static_cast<uint8_t>(8 * bytes), 1};
  view.shape = tensor.shape.data();
  view.strides = tensor.strides.data();
  view.byte_offset = tensor.offset * bytes;
  current_backend()->place(*tensor.buffer, view);
  return view;
}

// A test of refusals may name a pass that does not exist, or give too many tensors.
bool is_index(const Call& call, size_t operand) {
  const nonlin_signature* signature = call.variant.op->passes[call.pass.kind];
  return signature != nullptr && operand < signature->num_inputs &&
         signature->dtype_rules[operand] == NONLIN_DTYPE_INDEX;
}

std::string describe_all(std::span<const nonlin_argument> arguments,
                         const std::vector<Tensor>& tensors) {
  std::string text;
  for (size_t i = 0; i < tensors.size() && i < arguments.size(); ++i) {
    const Tensor& tensor = tensors[i];
    text += std::string("\n  ") + arguments[i].name + ": ";
    text += tensor ? format(tensor.dtype).name + to_string(tensor.shape) + ", strides " +
                         to_string(tensor.strides)
                   : "null";
  }
  return text;
}

}  // namespace

void Backend::place(Buffer& buffer, DLTensor& tensor) {
  tensor.data = buffer.data();
  tensor.device = {kDLCPU, 0};
}

nonlin_status Backend::launch(nonlin_call& call) { return nonlin_run(&call); }

void set_backend(Backend& backend) { current_backend() = &backend; }

Call Call::of(const Variant& variant, Pass pass, std::vector<Tensor> inputs) {
  Call call{variant, pass, std::move(inputs)};
  for (const nonlin_argument& output : call.output_arguments()) {
    const Tensor& like = call.inputs.at(output.like);
    Shape shape = like.shape;
    const bool from_data = call.input_arguments()[output.like].role == NONLIN_ROLE_DATA;
    const bool reduced = from_data && output.role == NONLIN_ROLE_ROW;
    if (from_data && output.role == NONLIN_ROLE_HALF) shape.at(variant.axis(shape.size())) /= 2;
    if (reduced && !shape.empty())
      shape.erase(shape.begin() + static_cast<ptrdiff_t>(variant.axis(shape.size())));
    call.outputs.push_back(Tensor::dense(reduced ? compute_type(like.dtype) : like.dtype, shape));
  }
  return call;
}

std::span<const nonlin_argument> Call::input_arguments() const {
  const nonlin_signature* signature = variant.op->passes[pass.kind];
  return {signature->inputs, signature->num_inputs};
}

std::span<const nonlin_argument> Call::output_arguments() const {
  const nonlin_signature* signature = variant.op->passes[pass.kind];
  return {signature->outputs, signature->num_outputs};
}

const Tensor& Call::data() const {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const nonlin_argument& argument = input_arguments()[i];
    if (argument.role == NONLIN_ROLE_DATA && argument.optional == 0) return inputs[i];
  }
  throw std::logic_error(variant.name() + " takes no data");
}

std::string Call::describe() const {
  return variant.name() + " " + pass.name() + describe_all(input_arguments(), inputs) +
         describe_all(output_arguments(), outputs) + "\n";
}

Call Call::copy() const {
  Call result = *this;
  for (Tensor& tensor : result.inputs) tensor = tensor.copy();
  for (Tensor& tensor : result.outputs) tensor = tensor.copy();
  return result;
}

std::pair<Call, Call> Call::backward_and_forward() const {
  Call backward = *this;
  backward.pass = {NONLIN_BACKWARD};
  backward.outputs.pop_back();
  Call forward = *this;
  forward.pass = {NONLIN_FORWARD};
  forward.inputs.erase(forward.inputs.begin());
  forward.outputs = {outputs.back()};
  return {backward, forward};
}

Outcome try_run(const Call& call) {
  std::vector<Tensor> tensors = call.inputs;
  tensors.insert(tensors.end(), call.outputs.begin(), call.outputs.end());
  std::vector<DLTensor> views(tensors.size());
  std::vector<const DLTensor*> pointers(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i]) continue;
    views[i] = borrow(tensors[i]);
    if (is_index(call, i)) views[i].dtype.code = kDLInt;
    pointers[i] = &views[i];
  }

  nonlin_call raw = NONLIN_CALL_INIT;
  raw.op = call.variant.op;
  raw.pass = call.pass.kind;
  raw.order = call.pass.order;
  raw.inputs = pointers.data();
  raw.num_inputs = call.inputs.size();
  raw.outputs = pointers.data() + call.inputs.size();
  raw.num_outputs = call.outputs.size();
  raw.params = call.variant.values.data();
  raw.num_params = call.variant.values.size();
  raw.scale = call.scale;
  raw.accumulate = call.accumulate ? 1 : 0;
  raw.num_threads = call.num_threads;
  if (call.edit) call.edit(raw, views);

  const nonlin_status status = current_backend()->launch(raw);
  return {status, status == NONLIN_OK ? "" : nonlin_last_error()};
}

void run(const Call& call) {
  const Outcome outcome = try_run(call);
  if (outcome.status != NONLIN_OK) {
    throw std::runtime_error(call.describe() + "was refused: " + outcome.message);
  }
}

}  // namespace proof
