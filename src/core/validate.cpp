#include "core/validate.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstring>

#include "core/error.h"
#include "core/overlap.h"
#include "core/params.h"
#include "core/view.h"

namespace nonlin {

namespace {

// The tensors of a call, inputs first.
struct Arguments {
  int inputs;
  int count;
  const nonlin_argument* spec[kMaxOperands];
  bool given[kMaxOperands];
  View view[kMaxOperands];
};

const nonlin_signature& read_signature(const Op& op, const nonlin_call& call) {
  if (call.pass < 0 || call.pass >= NONLIN_PASS_COUNT) {
    fail(NONLIN_ERROR_VALUE, "pass is ", call.pass, "; it must be a nonlin_pass");
  }
  const nonlin_signature* signature = op.passes[call.pass];
  if (signature == nullptr) fail(NONLIN_ERROR_TYPE, "the op has no such pass");
  if (call.order < 1 || call.order > signature->max_order) {
    fail(NONLIN_ERROR_VALUE, "order is ", call.order, "; it must be from 1 to ",
         signature->max_order);
  }
  if (call.num_inputs != signature->num_inputs || call.num_outputs != signature->num_outputs) {
    fail(NONLIN_ERROR_TYPE, "takes ", signature->num_inputs, " inputs and ", signature->num_outputs,
         " outputs, but got ", call.num_inputs, " and ", call.num_outputs);
  }
  if (call.inputs == nullptr) fail(NONLIN_ERROR_VALUE, "inputs is null");
  if (call.outputs == nullptr) fail(NONLIN_ERROR_VALUE, "outputs is null");
  if (std::isnan(call.scale)) fail(NONLIN_ERROR_VALUE, "scale is NaN; it must be a number");
  if (call.num_threads < 0) {
    fail(NONLIN_ERROR_VALUE, "num_threads is ", call.num_threads, "; it must not be negative");
  }
  return *signature;
}

void read_arguments(const nonlin_signature& signature, const nonlin_call& call, Arguments& args) {
  args.inputs = static_cast<int>(signature.num_inputs);
  args.count = args.inputs + static_cast<int>(signature.num_outputs);
  for (int i = 0; i < args.count; ++i) {
    const bool input = i < args.inputs;
    args.spec[i] = input ? &signature.inputs[i] : &signature.outputs[i - args.inputs];
    const DLTensor* tensor = input ? call.inputs[i] : call.outputs[i - args.inputs];
    args.given[i] = tensor != nullptr;
    if (args.given[i]) {
      args.view[i].read(*tensor, args.spec[i]->name);
    } else if (args.spec[i]->optional == 0) {
      fail(NONLIN_ERROR_VALUE, args.spec[i]->name, " is null; it is required");
    }
  }
}

// The input that the others must agree with: the op's own x (or y), rather than a gradient.
const View& lead_of(const Arguments& args) {
  int i = args.inputs - 1;
  while (args.spec[i]->role != NONLIN_ROLE_DATA) --i;
  return args.view[i];
}

void check_device(const View& view, const View& lead) {
  if (view.cuda_device == lead.cuda_device) return;
  const auto place = [](int device) {
    return device < 0 ? std::string("the CPU") : "CUDA device " + std::to_string(device);
  };
  fail(NONLIN_ERROR_VALUE, view.name, " is on ", place(view.cuda_device), ", but ", lead.name,
       " is on ", place(lead.cuda_device));
}

void check_dtype(const View& view, const View& model, bool may_be_float32) {
  if (view.dtype == model.dtype) return;
  if (may_be_float32 && view.dtype == compute_dtype(model.dtype)) return;
  fail(NONLIN_ERROR_TYPE, view.name, " has dtype ", name_of(view.dtype), ", but ", model.name,
       " has dtype ", name_of(model.dtype));
}

void check_shape(const View& view, const View& model) {
  bool same = view.rank == model.rank;
  for (int d = 0; same && d < view.rank; ++d) same = view.shape[d] == model.shape[d];
  if (same) return;
  fail(NONLIN_ERROR_VALUE, view.name, " has shape ", shape_of(view), ", but ", model.name,
       " has shape ", shape_of(model));
}

void check_weight_shape(const View& weight, const View& lead, int dim) {
  const int64_t channels = dim < 0 ? 1 : lead.shape[dim];
  if (weight.rank <= 1 && (weight.count == 1 || weight.count == channels)) return;
  fail(NONLIN_ERROR_VALUE, weight.name, " has shape ", shape_of(weight),
       "; it must be a scalar, or a vector of 1 element or one for each of the ", channels,
       " channels of ", lead.name, ", whose shape is ", shape_of(lead));
}

void check_halvable(const View& lead, int dim) {
  if (dim >= 0 && lead.shape[dim] % 2 == 0) return;
  fail(NONLIN_ERROR_VALUE, lead.name, " has shape ", shape_of(lead),
       "; its size along dim must be even");
}

void check_half_shape(const View& view, const View& lead, int dim) {
  int64_t half[NONLIN_MAX_RANK];
  std::copy_n(lead.shape, lead.rank, half);
  half[dim] /= 2;
  if (std::equal(half, half + lead.rank, view.shape, view.shape + view.rank)) return;
  fail(NONLIN_ERROR_VALUE, view.name, " has shape ", shape_of(view), ", but half of ", lead.name,
       " has shape ", Shape{{half, static_cast<size_t>(lead.rank)}});
}

void check_agreement(const Arguments& args, const View& lead, int dim) {
  // Inputs from the last, so that a fault is blamed on a tensor and not on its gradient.
  for (int turn = 0; turn < args.count; ++turn) {
    const int i = turn < args.inputs ? args.inputs - 1 - turn : turn;
    const View& view = args.view[i];
    if (!args.given[i] || &view == &lead) continue;
    const nonlin_argument& spec = *args.spec[i];
    const bool own_model = spec.like == i;
    const View& model = own_model || spec.role == NONLIN_ROLE_DATA ? lead : args.view[spec.like];
    check_device(view, lead);
    check_dtype(view, model, own_model && spec.role >= NONLIN_ROLE_WEIGHT);
    if (own_model && spec.role == NONLIN_ROLE_WEIGHT) {
      check_weight_shape(view, lead, dim);
    } else if (spec.role == NONLIN_ROLE_HALF) {
      check_half_shape(view, lead, dim);
    } else {
      check_shape(view, model);
    }
  }
}

void refuse_overlap(Overlap found, const View& output, const char* other) {
  if (found == Overlap::kNone) return;
  fail(NONLIN_ERROR_VALUE, output.name, found == Overlap::kSome ? " overlaps " : " may overlap ",
       other, "; an output must be exactly one of the inputs, or share no memory with anything");
}

void check_overlap(const Arguments& args) {
  for (int i = args.inputs; i < args.count; ++i) {
    if (!args.given[i]) continue;
    const View& output = args.view[i];
    refuse_overlap(overlap_with_itself(output), output, "itself");
    for (int j = 0; j < i; ++j) {
      if (!args.given[j] || (j < args.inputs && identical(output, args.view[j]))) continue;
      refuse_overlap(overlap(output, args.view[j]), output, args.view[j].name);
    }
  }
}

void make_loop(const Arguments& args, const View& lead, int dim, Loop& loop) {
  loop.inputs = args.inputs;
  loop.operands = args.count;
  loop.summed = -1;
  loop.rank = lead.rank;
  loop.count = lead.count;
  for (int d = 0; d < lead.rank; ++d) loop.axes[d] = {lead.shape[d], {}};
  for (int i = 0; i < args.count; ++i) {
    const View& view = args.view[i];
    loop.data[i] = args.given[i] ? view.data : nullptr;
    loop.dtype[i] = args.given[i] ? view.dtype : args.view[args.spec[i]->like].dtype;
    if (loop.data[i] == nullptr) continue;
    if (args.spec[i]->role == NONLIN_ROLE_WEIGHT) {
      if (view.count > 1) loop.axes[dim].stride[i] = view.strides[0];
      if (i >= args.inputs) loop.summed = i;
    } else {
      for (int d = 0; d < lead.rank; ++d) loop.axes[d].stride[i] = view.strides[d];
    }
  }
}

// Makes two operands of each whole tensor, the second half (`gate`) and then the first (`up`).
void split_halves(const Arguments& args, int dim, Loop& loop) {
  const auto is_whole = [&](int i) { return args.spec[i]->role == NONLIN_ROLE_DATA; };
  Axis& split = loop.axes[dim];
  split.size /= 2;
  loop.count /= 2;
  for (int i = 0; i < args.count; ++i) {
    loop.operands += is_whole(i) ? 1 : 0;
    loop.inputs += is_whole(i) && i < args.inputs ? 1 : 0;
  }
  int to = loop.operands;
  const auto place = [&](int from, int64_t offset) {
    loop.data[--to] = loop.data[from] + offset;
    loop.dtype[to] = loop.dtype[from];
    for (int d = 0; d < loop.rank; ++d) loop.axes[d].stride[to] = loop.axes[d].stride[from];
  };
  for (int i = args.count - 1; i >= 0; --i) {
    place(i, 0);
    if (is_whole(i)) place(i, split.size * split.stride[i]);
  }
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

const Op& op_of(const nonlin_call& call) {
  const std::span<const Op> ops = all_ops();
  const uintptr_t offset =
      reinterpret_cast<uintptr_t>(call.op) - reinterpret_cast<uintptr_t>(ops.data());
  if (offset >= ops.size_bytes() || offset % sizeof(Op) != 0) {
    fail(NONLIN_ERROR_VALUE, "op is ", call.op == nullptr ? "null" : "unknown",
         "; it must come from nonlin_find_op or nonlin_op_at");
  }
  return ops[offset / sizeof(Op)];
}

void validate(const Op& op, const nonlin_call& call, Job& job) {
  Arguments args;
  read_arguments(read_signature(op, call), call, args);
  const View& lead = lead_of(args);
  job.op = op.index;
  job.family = op.about.family;
  job.costly = op.about.costly;
  job.id = {static_cast<nonlin_pass>(call.pass), call.order, 0, lead.dtype};
  read_params(op.about, call, lead.rank, job);
  if (op.about.halves) check_halvable(lead, job.dim);
  check_agreement(args, lead, job.dim);
  check_overlap(args);

  make_loop(args, lead, job.dim, job.loop);
  if (op.about.halves) split_halves(args, job.dim, job.loop);
  job.sum_writer = {call.scale, call.accumulate != 0, job.loop.dtype[args.count - 1]};
  job.cuda_device = lead.cuda_device;
  job.options = call;
}

const char* suffix_of(int pass) {
  constexpr const char* kSuffixes[] = {"", ".backward", ".backward_from_output", ".double_backward",
                                       ".double_backward_from_output"};
  return pass >= 0 && pass < NONLIN_PASS_COUNT ? kSuffixes[pass] : "";
}

}  // namespace nonlin
