#include "defined/define.h"

#include "core/error.h"
#include "defined/cpu.h"
#include "defined/cuda.h"
#include "defined/passes.h"

namespace nonlin::defined {

namespace {

class DefinedOp final : public OpDefinition {
 public:
  explicit DefinedOp(std::shared_ptr<const Formula> given)
      : OpDefinition(given->about(), false), formula(std::move(given)) {
    for (const nonlin_pass pass :
         {NONLIN_FORWARD, NONLIN_BACKWARD, NONLIN_DOUBLE_BACKWARD, NONLIN_BACKWARD_AND_VALUE}) {
      for (int order = 1; order <= max_order_of(about.family, pass); ++order) {
        Program program = program_of(*formula, pass, order);
        Schedule schedule(program, signature_of(about.tensors, pass));
        passes_[pass].push_back({std::move(program), std::move(schedule)});
      }
    }
  }

  [[nodiscard]] cpu::Kernel cpu_kernel(const cpu::Isa& isa, const PassId& id) const override {
    return interpreter(compiled(id).program, isa, id, about.family == NONLIN_POINTWISE);
  }

  [[nodiscard]] std::shared_ptr<const void> cpu_context(const cpu::Isa& isa,
                                                        const Job& job) const override {
    return context_of(compiled(job.id).program, compiled(job.id).schedule, isa, job);
  }

  void launch_on_cuda(const Job& job, const cuda::Plan* plan) const override {
    defined::launch_on_cuda(compiled(job.id).program, job, *plan);
  }

  const std::shared_ptr<const Formula> formula;

 private:
  struct Compiled {
    Program program;
    Schedule schedule;
  };

  [[nodiscard]] const Compiled& compiled(const PassId& id) const {
    return passes_[id.pass][id.order - 1];
  }

  std::vector<Compiled> passes_[NONLIN_PASS_COUNT];  // By order.
};

}  // namespace

const Op& define(const nonlin_formula* formula, Registry& ops) {
  if (formula == nullptr) fail(NONLIN_ERROR_VALUE, "formula is null");
  if (formula->struct_size != sizeof(nonlin_formula)) {
    fail(NONLIN_ERROR_VALUE, "struct_size is ", formula->struct_size,
         ", but this library's nonlin_formula has ", sizeof(nonlin_formula), " bytes");
  }
  const auto checked = std::make_shared<const Formula>(*formula, ops);
  const char* name = checked->about().name;
  const Op* op = ops.find(name);
  try {
    if (op == nullptr) op = &ops.add(std::make_unique<DefinedOp>(checked));
  } catch (const Failure&) {
    op = ops.find(name);  // Another thread may have been quicker.
    if (op == nullptr) throw;
  }
  const auto* found = dynamic_cast<const DefinedOp*>(op->definition.get());
  if (found == nullptr || found->formula->content() != checked->content())
    fail(NONLIN_ERROR_VALUE, "another formula has the same name and digest; rename this one");
  return *op;
}

}  // namespace nonlin::defined
