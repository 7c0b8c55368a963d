#include "defined/cpu.h"

#include <algorithm>
#include <utility>

namespace nonlin::defined {

namespace {

constexpr int kTemporaryBytes = kMaxTemporaries * kStepBytes;
constexpr int kCachedBytes = 16 << 10;  // What the temporaries may take of the L1 cache.
constexpr int kMostTileBytes = 2048;    // Of one of them. Longer tiles prefetch less evenly.

struct alignas(cpu::kCacheLine) StepOfLanes {
  char bytes[kStepBytes];
};

struct Bound {
  const Instruction* instruction;
  void (*run)(const void* context, const cpu::Strip& strip);
  const void* context;
};

struct Context {
  OperandKinds kinds;
  int step;  // In elements,
  int step_bytes;
  int tile_bytes;
  Uniforms uniforms;
  std::unique_ptr<StepOfLanes[]> repeated;  // The number 1, then each uniform value.
  std::vector<Bound> instructions;
};

// One strip, a tile at a time.
class Run {
 public:
  Run(const Context& context, const cpu::Strip& strip) : context_(context), strip_(strip) {
    for (int i = 0; i < context.kinds.operands; ++i) {
      if (strip.advance[i] != 0) moving_ |= 1U << i;
    }
    // An output that does not advance is thrown away, unless the strip is a single step.
    const unsigned sums = context.kinds.per_channel;
    wanted_ =
        ((strip.steps == 1 ? ~0U : moving_) & ~sums) | (strip.totals.high != nullptr ? sums : 0);
  }

  void all_tiles() {
    const int64_t tile_steps = context_.tile_bytes / context_.step_bytes;
    const auto count = static_cast<int>(context_.instructions.size());
    const int share = (context_.tile_bytes / cpu::kCacheLine + count - 1) / count * cpu::kCacheLine;
    for (done_ = 0; done_ < strip_.steps; done_ += tile_steps) {
      const int64_t steps = std::min(tile_steps, strip_.steps - done_);
      int fetched = 0;
      for (const Bound& bound : context_.instructions) {
        // In one burst, the next tile's prefetches would wait for each other.
        const int until = std::min(fetched + share, context_.tile_bytes);
        prefetch(std::exchange(fetched, until), until);
        if ((bound.instruction->serves & wanted_) != 0) execute(bound, steps);
      }
    }
  }

 private:
  void prefetch(int begin, int end) const {
    each_operand(moving_ & ~strip_.streamed, [&](int i) {
      const uintptr_t next = reinterpret_cast<uintptr_t>(operand(i)) + context_.tile_bytes;
      for (int at = begin; at < end; at += cpu::kCacheLine) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie past the tensor.
        __builtin_prefetch(reinterpret_cast<const void*>(next + at));
      }
    });
  }

  // A value that follows from repeated inputs alone, such as a channel's weight, takes one step.
  void execute(const Bound& bound, int64_t steps) {
    const Instruction& instruction = *bound.instruction;
    const int last = instruction.inputs;
    for (int i = 0; i < last; ++i) bind(i, instruction.input[i]);
    const Place& output = instruction.output;
    call_.steps = steps;
    call_.streamed = 0;
    if (output.kind == Place::kSum) {
      const int64_t position = strip_.totals.ring ? 0 : done_ * context_.step;
      call_.totals = strip_.totals.of(output.index);
      call_.totals.high += position;
      call_.totals.low += position;
      call_.advance[last] = 0;
      call_.data[last] = temporaries_;
    } else {
      bind(last, output);
      if (output.kind == Place::kOperand) {
        call_.streamed = (strip_.streamed >> output.index & 1) << last;
      } else if (call_.advance[last] == 0) {
        call_.steps = 1;
      }
    }
    bound.run(bound.context, call_);
  }

  void bind(int i, const Place& place) {
    if (place.kind == Place::kOperand) {
      call_.data[i] = operand(place.index);
      call_.advance[i] = strip_.advance[place.index];
    } else if (place.kind == Place::kTemporary) {
      // A line apart, so that they do not share the cache's sets.
      const int pitch =
          context_.tile_bytes + (context_.tile_bytes > kStepBytes ? cpu::kCacheLine : 0);
      call_.data[i] = temporaries_ + place.index * pitch;
      call_.advance[i] = (place.reads & moving_) != 0 ? context_.step_bytes : 0;
    } else {
      call_.data[i] = context_.repeated[place.kind == Place::kOne ? 0 : 1 + place.index].bytes;
      call_.advance[i] = 0;
    }
  }

  [[nodiscard]] char* operand(int i) const { return strip_.data[i] + done_ * strip_.advance[i]; }

  const Context& context_;
  const cpu::Strip& strip_;
  unsigned moving_ = 0;  // The operands that advance.
  unsigned wanted_;
  int64_t done_ = 0;  // In steps.
  cpu::Strip call_;
  alignas(cpu::kCacheLine) char temporaries_[kTemporaryBytes];
};

void run(const void* context, const cpu::Strip& strip) {
  Run(*static_cast<const Context*>(context), strip).all_tiles();
}

Lookup lookup_of(const Program& program, nonlin_pass pass) {
  if (pass == NONLIN_FORWARD) return Lookup::kValue;
  const Lookup backward = program.selects ? Lookup::kSelectingBackward : Lookup::kBackward;
  if (pass == NONLIN_BACKWARD) return backward;
  if (pass == NONLIN_BACKWARD_AND_VALUE) return with_value(backward);
  return program.selects ? Lookup::kNone : Lookup::kDoubleBackward;
}

}  // namespace

cpu::Kernel kernel_of(const Program& program, const Step& step, const cpu::Isa& isa, DType dtype) {
  if (step.function != Function::kBuiltIn)
    return isa.support->primitive_kernel(step.function, dtype);
  const BuiltInUse& use = program.uses[step.index];
  const nonlin_pass pass = step.order == 0 ? NONLIN_FORWARD : NONLIN_BACKWARD;
  return use.op->definition->cpu_kernel(isa, {pass, std::max(step.order, 1), use.choice, dtype});
}

void fill_step(double value, DType dtype, char* to) {
  if (dtype == DType::kFloat64) {
    std::fill_n(reinterpret_cast<double*>(to), kStepBytes / sizeof(double), value);
  } else {
    std::fill_n(reinterpret_cast<float*>(to), kStepBytes / sizeof(float),
                static_cast<float>(value));
  }
}

cpu::Kernel interpreter(const Program& program, const cpu::Isa& isa, const PassId& id,
                        bool pointwise) {
  const DType dtype = compute_dtype(id.dtype);
  const bool has_tables = pointwise && dtype != id.dtype;
  return {run, isa.support->primitive_kernel(Function::kAdd, dtype).step, dtype,
          has_tables ? lookup_of(program, id.pass) : Lookup::kNone, true};
}

std::shared_ptr<const void> context_of(const Program& program, const Schedule& schedule,
                                       const cpu::Isa& isa, const Job& job) {
  const DType dtype = compute_dtype(job.id.dtype);
  const int lanes = isa.support->primitive_kernel(Function::kAdd, dtype).step;
  const int steps = kCachedBytes / std::max(schedule.temporaries, 1) / kStepBytes;
  const auto context = std::make_shared<Context>(
      Context{job.loop,
              lanes,
              lanes * size_of(dtype),
              std::clamp(steps * kStepBytes, kStepBytes, kMostTileBytes),
              uniforms_of(program, job),
              std::unique_ptr<StepOfLanes[]>(new StepOfLanes[1 + program.uniform]),
              {}});
  fill_step(1, dtype, context->repeated[0].bytes);
  for (int i = 0; i < program.uniform; ++i)
    fill_step(context->uniforms.values[i], dtype, context->repeated[1 + i].bytes);
  context->instructions.reserve(schedule.instructions.size());
  for (const Instruction& instruction : schedule.instructions) {
    const Step& step = instruction.step;
    const cpu::Kernel kernel = instruction.output.kind == Place::kSum
                                   ? isa.support->sum_kernel(step.function, dtype)
                                   : kernel_of(program, step, isa, dtype);
    const bool built_in = step.function == Function::kBuiltIn;
    context->instructions.push_back(
        {&instruction, kernel.run,
         built_in ? context->uniforms.use_params[step.index].data() : nullptr});
  }
  return context;
}

}  // namespace nonlin::defined
