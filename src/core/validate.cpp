#include "core/validate.h"

#include <array>
#include <cmath>

#include "core/error.h"
#include "core/indices.h"
#include "core/overlap.h"
#include "core/params.h"
#include "core/plan.h"
#include "core/types.h"

namespace nonlin {

namespace {

void check_options(const nonlin_call& call) {
  if (call.outputs == nullptr) fail(NONLIN_ERROR_VALUE, "outputs is null");
  if (std::isnan(call.scale)) fail(NONLIN_ERROR_VALUE, "scale is NaN; it must be a number");
  if (call.num_threads < 0) {
    fail(NONLIN_ERROR_VALUE, "num_threads is ", call.num_threads, "; it must not be negative");
  }
}

void check_device(const View& view, const View& lead) {
  if (view.cuda_device == lead.cuda_device) return;
  const auto place = [](int device) {
    return device < 0 ? std::string("the CPU") : "CUDA device " + std::to_string(device);
  };
  fail(NONLIN_ERROR_VALUE, view.name, " is on ", place(view.cuda_device), ", but ", lead.name,
       " is on ", place(lead.cuda_device));
}

void refuse_overlap(Overlap found, const View& output, const char* other) {
  if (found == Overlap::kNone) return;
  fail(NONLIN_ERROR_VALUE, output.name, found == Overlap::kSome ? " overlaps " : " may overlap ",
       other, "; an output must be exactly one of the inputs, or share no memory with anything");
}

void check_memory(const CallTensors& tensors) {
  const Signature& signature = tensors.signature;
  for (int i = 0; i < signature.operands; ++i) {
    if (tensors.has(i)) check_device(tensors.view[i], tensors.lead());
  }
  for (int i = signature.inputs; i < signature.operands; ++i) {
    if (!tensors.has(i)) continue;
    const View& output = tensors.view[i];
    if (!output.row_major) refuse_overlap(overlap_with_itself(output), output, "itself");
    for (int j = 0; j < i; ++j) {
      const View& other = tensors.view[j];
      if (!tensors.has(j) || !spans_meet(output, other)) continue;
      if (j < signature.inputs && identical(output, other)) continue;
      refuse_overlap(overlap(output, other), output, other.name);
    }
  }
}

void make_loop(const CallTensors& tensors, int dim, Loop& loop) {
  const Signature& signature = tensors.signature;
  const View& lead = tensors.lead();
  static_cast<OperandKinds&>(loop) = signature;
  loop.summed = 0;
  loop.count = lead.count;
  // Planning would merge the axes of such tensors into one. A small call is spared that.
  bool flat = dim < 0 && lead.rank > 0;  // At a rank above 0, only an op with no dim has none.
  each_operand(tensors.given, [&](int i) { flat &= tensors.view[i].row_major; });
  loop.rank = flat ? 1 : lead.rank;
  for (int d = 0; d < loop.rank; ++d) reset(loop.axes[d], flat ? lead.count : lead.shape[d]);
  for (int i = 0; i < loop.operands; ++i) {
    const View& view = tensors.view[tensors.has(i) ? i : signature.operand[i].like];
    loop.data[i] = tensors.has(i) ? view.data : nullptr;
    loop.dtype[i] = view.dtype;
    if (loop.data[i] == nullptr) continue;
    if (flat) {
      loop.axes[0].stride[i] = size_of(view.dtype);
    } else if (signature.operand[i].role == NONLIN_ROLE_WEIGHT) {
      if (view.count > 1) loop.axes[dim].stride[i] = view.strides[0];
      if (i >= loop.inputs) loop.summed = loop.per_channel & loop.output_mask();
    } else {
      const int missing = view.rank < lead.rank ? dim : lead.rank;  // The axis of the rows.
      for (int d = 0; d < view.rank; ++d)
        loop.axes[d < missing ? d : d + 1].stride[i] = view.strides[d];
    }
  }
}

// Makes two operands of each whole tensor, the second half (`gate`) and then the first (`up`).
void split_halves(int dim, nonlin_pass pass, Loop& loop) {
  static constexpr auto kGated = [] {
    std::array<OperandKinds, NONLIN_PASS_COUNT> by_pass;
    for (int i = 0; i < NONLIN_PASS_COUNT; ++i)
      by_pass[i] = signature_of(kGateAndUp, static_cast<nonlin_pass>(i));
    return by_pass;
  }();
  const OperandKinds whole = loop;
  static_cast<OperandKinds&>(loop) = kGated[pass];
  Axis& split = loop.axes[dim];
  split.size /= 2;
  loop.count /= 2;
  int to = loop.operands;
  const auto place = [&](int from, int64_t offset) {
    loop.data[--to] = loop.data[from] + offset;
    loop.dtype[to] = loop.dtype[from];
    for (int d = 0; d < loop.rank; ++d) loop.axes[d].stride[to] = loop.axes[d].stride[from];
  };
  for (int i = whole.operands - 1; i >= 0; --i) {
    place(i, 0);
    if ((whole.halves >> i & 1) == 0) place(i, split.size * split.stride[i]);
  }
}

// Rows that mix 16 bits with float32 take the float32 kernel.
DType kernel_dtype(const Job& job) {
  const Loop& loop = job.loop;
  const DType data = loop.dtype[loop.lead];
  if (!job.op->about.works_on_rows()) return data;
  for (int i = 0; i < loop.operands; ++i) {
    if ((loop.per_row >> i & 1) == 0 && loop.dtype[i] != data) return compute_dtype(data);
  }
  return data;
}

// Extra results are a forward pass's last outputs, and their gradients any other's last inputs.
int choice_of(const About& about, const CallParams& params, const CallTensors& tensors,
              nonlin_pass pass) {
  if (about.choice_of == nullptr) return params.choice;
  const int end = pass == NONLIN_FORWARD ? tensors.signature.operands : tensors.signature.inputs;
  const unsigned extras = (tensors.given & ((1U << end) - 1)) >> (end - about.tensors.extra_count);
  return about.choice_of(params.values, pass, extras);
}

}  // namespace

void validate(const Op& op, const nonlin_call& call, Job& job) {
  CallTensors tensors(op, call);
  const Signature& signature = tensors.signature;
  check_options(call);
  for (int i = 0; i < signature.operands; ++i) {
    const DLTensor* tensor =
        i < signature.inputs ? call.inputs[i] : call.outputs[i - signature.inputs];
    if (tensors.read_type(i, tensor, 0)) tensors.view[i].locate(*tensor);
  }
  const CallParams params = read_params(op.definition->about, call, tensors.lead());
  check_types(tensors, params.dim);
  check_memory(tensors);
  if (signature.indices != 0) {
    check_indices(tensors, params.dim < 0 ? 1 : tensors.lead().shape[params.dim],
                  params.ignored_index);
  }

  const auto pass = static_cast<nonlin_pass>(call.pass);
  job.op = op.definition.get();
  job.params = params.values;
  job.dim = params.dim;
  make_loop(tensors, job.dim, job.loop);
  if (signature.halves != 0) split_halves(job.dim, pass, job.loop);
  job.id = {pass, call.order, choice_of(job.op->about, params, tensors, pass), kernel_dtype(job)};
  job.cuda_device = tensors.lead().cuda_device;
  job.options = call;
}

}  // namespace nonlin
