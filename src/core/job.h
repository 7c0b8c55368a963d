// A call that has been checked, in the form that the back ends run.
#pragma once

#include <cstdint>

#include "core/dtype.h"
#include "core/sum.h"
#include "nonlin/nonlin.h"
#include "schema/about.h"

namespace nonlin {

inline constexpr int kMaxOperands = 8;

// Names one kernel of an op.
struct PassId {
  nonlin_pass pass;
  int order;
  int choice;  // The value of the op's choice parameter, or 0.
  DType dtype;

  bool operator==(const PassId&) const = default;
};

struct Axis {
  int64_t size;
  int64_t stride[kMaxOperands];  // In bytes.
};

// Operands of one shape, inputs first. A weight has stride 0 except along its channels.
struct Loop {
  int inputs;
  int operands;
  char* data[kMaxOperands];  // Null for a zero input, or a skipped output; its strides are 0.
  DType dtype[kMaxOperands];
  int summed;  // The output that is the sum over the axes where its stride is 0, or -1.
  int rank;
  Axis axes[NONLIN_MAX_RANK];
  int64_t count;  // Of elements.

  // False if every output is skipped or empty.
  [[nodiscard]] bool writes() const {
    for (int i = inputs; i < operands; ++i) {
      if (data[i] != nullptr) return true;
    }
    return false;
  }
};

struct Job {
  int op;  // Its index in the list.
  nonlin_family family;
  bool costly;  // As its About says.
  PassId id;
  Params<double> params;
  Loop loop;
  int dim;  // The axis that the `dim` parameter names, or -1.
  SumWriter sum_writer;
  int cuda_device;  // -1 on the CPU.
  nonlin_call options;
};

}  // namespace nonlin
