#include "kernel.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <optional>

namespace nonlin::ort {
namespace {

using Shape = std::vector<int64_t>;

struct Tensor {
  bool present = false;
  void* data = nullptr;
  DLDataType dtype{};
  Shape shape;
  Shape strides;  // Empty for row-major.
  DLTensor view{};

  const DLTensor* borrow() {
    view.data = data;
    view.device = {kDLCPU, 0};
    view.ndim = static_cast<int>(shape.size());
    view.dtype = dtype;
    view.shape = shape.data();
    view.strides = strides.empty() ? nullptr : strides.data();
    return present ? &view : nullptr;
  }
};

Tensor read_input(const OrtApi& api, OrtKernelContext* context, size_t index, DLDataType dtype) {
  const OrtValue* value = nullptr;
  check(api, api.KernelContext_GetInput(context, index, &value));
  Tensor tensor;
  if (value == nullptr) return tensor;
  OrtTensorTypeAndShapeInfo* about = nullptr;
  check(api, api.GetTensorTypeAndShape(value, &about));
  const Owned<OrtTensorTypeAndShapeInfo> owned(about, api.ReleaseTensorTypeAndShapeInfo);
  size_t rank = 0;
  check(api, api.GetDimensionsCount(about, &rank));
  tensor.shape.resize(rank);
  check(api, api.GetDimensions(about, tensor.shape.data(), rank));
  // This version of the API has no getter for constant data.
  check(api, api.GetTensorMutableData(const_cast<OrtValue*>(value), &tensor.data));
  tensor.dtype = dtype;
  tensor.present = true;
  return tensor;
}

// It is not present where the node leaves that output out.
Tensor make_output(const OrtApi& api, OrtKernelContext* context, size_t index, Shape shape,
                   DLDataType dtype) {
  OrtValue* value = nullptr;
  check(api, api.KernelContext_GetOutput(context, index, shape.data(), shape.size(), &value));
  Tensor tensor;
  if (value == nullptr) return tensor;
  check(api, api.GetTensorMutableData(value, &tensor.data));
  tensor.shape = std::move(shape);
  tensor.dtype = dtype;
  tensor.present = true;
  return tensor;
}

void stretch(Tensor& tensor, const Shape& shape) {
  tensor.shape.insert(tensor.shape.begin(), shape.size() - tensor.shape.size(), 1);
  tensor.strides.resize(shape.size());
  int64_t stride = 1;
  for (size_t d = shape.size(); d-- > 0;) {
    tensor.strides[d] = tensor.shape[d] == 1 ? 0 : stride;
    stride *= tensor.shape[d];
  }
  tensor.shape = shape;
}

// Broadcasts as ONNX does, by zero strides. Shapes that do not fit stay, for the engine to refuse.
void broadcast(Tensor& a, Tensor& b) {
  if (a.shape == b.shape) return;
  const bool a_is_longer = a.shape.size() > b.shape.size();
  Shape shape = a_is_longer ? a.shape : b.shape;
  const Shape& shorter = a_is_longer ? b.shape : a.shape;
  size_t d = shape.size() - shorter.size();
  for (const int64_t length : shorter) {
    if (shape[d] == 1) shape[d] = length;
    if (length != 1 && length != shape[d]) return;
    ++d;
  }
  stretch(a, shape);
  stretch(b, shape);
}

void flatten_from(size_t dim, Shape& shape) {
  if (dim >= shape.size()) return;
  const auto first = shape.begin() + static_cast<ptrdiff_t>(dim);
  *first = std::accumulate(first, shape.end(), int64_t{1}, std::multiplies<>());
  shape.resize(dim + 1);
}

// Makes the op's `dim` count from the first, and gives it, unless it has none or it is out of
// range.
std::optional<size_t> resolve_dim(const nonlin_op& op, std::vector<double>& params, size_t rank) {
  for (size_t i = 0; i < op.num_params; ++i) {
    if (op.params[i].kind != NONLIN_PARAM_DIM) continue;
    const double dim = params[i] < 0 ? params[i] + static_cast<double>(rank) : params[i];
    if (dim < 0 || dim >= static_cast<double>(rank)) break;
    params[i] = dim;
    return static_cast<size_t>(dim);
  }
  return std::nullopt;
}

struct Pool {
  const OrtApi& api;
  const OrtKernelContext* context;

  static void parallel_for(void* pool, int64_t count, nonlin_range_fn body, void* arg) {
    struct Loop {
      nonlin_range_fn body;
      void* arg;
    } loop = {body, arg};
    const auto task = [](void* data, size_t index) {
      const auto& [run, state] = *static_cast<const Loop*>(data);
      run(state, static_cast<int64_t>(index), static_cast<int64_t>(index) + 1);
    };
    const auto& [api, context] = *static_cast<const Pool*>(pool);
    // A minimal build of the runtime may lack the call; it then has run no task.
    if (!succeeded(api, api.KernelContext_ParallelFor(context, task, count, 0, &loop))) {
      body(arg, 0, count);
    }
  }
};

}  // namespace

Kernel::Kernel(const OrtApi& api, const OrtKernelInfo* info, const Operator& type,
               const std::vector<ElementType>& input_types)
    : api_(api),
      op_(*type.op),
      input_types_(input_types),
      attributes_(read_attributes(api, info, type)) {}

OrtStatus* Kernel::compute(OrtKernelContext* context) const noexcept {
  return status_of(api_, [&] { run(context); });
}

void Kernel::run(OrtKernelContext* context) const {
  const nonlin_signature& signature = *op_.passes[attributes_.pass];
  std::vector<Tensor> tensors;  // The inputs, then the outputs.
  tensors.reserve(signature.num_inputs + signature.num_outputs);
  for (size_t i = 0; i < signature.num_inputs; ++i) {
    tensors.push_back(read_input(api_, context, i, input_types_.at(i).dlpack));
  }
  if (attributes_.pass == NONLIN_FORWARD && signature.num_inputs == 2 &&
      signature.inputs[1].role != NONLIN_ROLE_WEIGHT) {
    broadcast(tensors[0], tensors[1]);
  }

  std::vector<double> params = attributes_.params;
  const std::optional<size_t> dim = resolve_dim(op_, params, tensors[0].shape.size());
  for (size_t i = 0; i < signature.num_outputs; ++i) {
    const nonlin_argument& output = signature.outputs[i];
    const Tensor& like = tensors[output.like];
    Shape shape = like.shape;
    const bool halved =
        output.role == NONLIN_ROLE_HALF && signature.inputs[output.like].role == NONLIN_ROLE_DATA;
    if (halved && dim && *dim < shape.size()) shape[*dim] /= 2;
    tensors.push_back(make_output(api_, context, i, std::move(shape), like.dtype));
  }

  std::vector<const DLTensor*> views;
  views.reserve(tensors.size());
  for (Tensor& tensor : tensors) {
    if (attributes_.flatten && dim) flatten_from(*dim, tensor.shape);
    views.push_back(tensor.borrow());
  }

  Pool pool = {api_, context};
  nonlin_call call = NONLIN_CALL_INIT;
  call.op = &op_;
  call.pass = attributes_.pass;
  call.order = attributes_.order;
  call.inputs = views.data();
  call.num_inputs = signature.num_inputs;
  call.outputs = views.data() + signature.num_inputs;
  call.num_outputs = signature.num_outputs;
  call.params = params.data();
  call.num_params = params.size();
  call.parallel_for = Pool::parallel_for;
  call.pool = &pool;
  const nonlin_status status = nonlin_run(&call);
  if (status == NONLIN_ERROR_MEMORY) throw std::runtime_error(nonlin_last_error());
  if (status != NONLIN_OK) throw std::invalid_argument(nonlin_last_error());
}

}  // namespace nonlin::ort
