// Calls that between them use the pool, the lookup tables, a sum's scratch and a shared row.
// Running one allocates nothing here.
#pragma once

#include <nonlin/nonlin.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

namespace proof {

class Workload {
 public:
  enum Kind : uint8_t { kTable, kSum, kRow };
  static constexpr std::array kKinds = {kTable, kSum, kRow};
  static constexpr int64_t kLarge = 140'000;  // One call fills a table, and pays for threads.
  using Results = std::vector<uint16_t>;      // Of bfloat16. The last is the weight's gradient.

  explicit Workload(Kind kind, int64_t length = kLarge) : kind_(kind), length_(length) {
    for (int64_t i = 0; i < length; ++i) x_[i] = (i % 3 == 0 ? 0x3e00 : 0xbe00) + i % 601;
  }

  // `alpha` picks the table.
  nonlin_status run(int threads, double alpha = 1) {
    std::ranges::fill(results_, kUnwritten);
    uint16_t slope = 0x3e80;
    const DLTensor x = tensor(x_.data(), 1);
    const DLTensor y = tensor(results_.data(), 1);
    const DLTensor weight = tensor(&slope, 0);
    const DLTensor sum = tensor(&results_.back(), 0);
    const std::array inputs = {&x, &x, &weight};
    const std::array outputs = {&y, &sum};
    nonlin_call call = NONLIN_CALL_INIT;
    call.op = nonlin_find_op(std::array{"elu", "prelu", "softmax"}[kind_]);
    if (call.op == nullptr) return NONLIN_ERROR_MEMORY;
    call.pass = kind_ == kSum ? NONLIN_BACKWARD : NONLIN_FORWARD;
    call.inputs = inputs.data();
    call.num_inputs = kind_ == kSum ? 3 : 1;
    call.outputs = outputs.data();
    call.num_outputs = kind_ == kSum ? 2 : 1;
    call.params = &alpha;
    call.num_params = kind_ == kTable ? 1 : 0;
    call.num_threads = threads;
    return nonlin_run(&call);
  }

  [[nodiscard]] const Results& results() const { return results_; }
  [[nodiscard]] bool wrote_nothing() const {
    return std::ranges::count(results_, kUnwritten) == std::ssize(results_);
  }

 private:
  static constexpr uint16_t kUnwritten = 0x5a5a;

  DLTensor tensor(uint16_t* data, int rank) {
    return {data, {kDLCPU, 0}, rank, {kDLBfloat, 16, 1}, &length_, nullptr, 0};
  }

  Kind kind_;
  int64_t length_;
  std::vector<uint16_t> x_ = std::vector<uint16_t>(length_);
  Results results_ = Results(length_ + 1);
};

}  // namespace proof
