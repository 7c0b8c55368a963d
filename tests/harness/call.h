// One call of the engine over owned buffers, and the only way in which tests reach it.
#pragma once

#include <nonlin/nonlin.h>

#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "harness/tensor.h"
#include "harness/variant.h"

namespace proof {

struct Call {
  // With a fresh, dense tensor for each output. It does not ask the engine for their types.
  static Call of(const Variant& variant, Pass pass, std::vector<Tensor> inputs);

  [[nodiscard]] std::span<const nonlin_argument> input_arguments() const;
  [[nodiscard]] std::span<const nonlin_argument> output_arguments() const;
  [[nodiscard]] const Tensor& data() const;  // The first input that is sure to be there.
  [[nodiscard]] std::string describe() const;
  // The same call on dense copies of its tensors.
  [[nodiscard]] Call copy() const;
  // The two calls that backward_and_value stands for, on the same tensors.
  [[nodiscard]] std::pair<Call, Call> backward_and_forward() const;

  Variant variant;
  Pass pass;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs{};
  double scale = 1;
  bool accumulate = false;
  int num_threads = 0;

  // Has the last word on what the engine sees. The tensors are the inputs, then the outputs.
  std::function<void(nonlin_call&, std::span<DLTensor>)> edit{};
};

struct Outcome {
  nonlin_status status;
  std::string message;
};

// Runs the call on the current back end.
Outcome try_run(const Call& call);
// Throws if it is refused.
void run(const Call& call);

// Where calls run. One for a device mirrors the buffers to it, runs, and copies them back.
class Backend {
 public:
  virtual ~Backend() = default;

  // Points the tensor's `data` and `device` at the buffer, or at its mirror. Tensors of one call
  // may share a buffer, and must then share the mirror.
  virtual void place(Buffer& buffer, DLTensor& tensor);
  // Runs the call, and leaves the results in the buffers that were placed since the last one.
  virtual nonlin_status launch(nonlin_call& call);
};

// Replaces the back end, which is the CPU at first. It must outlive its use.
void set_backend(Backend& backend);

}  // namespace proof
