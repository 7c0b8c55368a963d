// What a call must write, found by a loop that plans nothing. It copies out one line of each tensor
// at a time, and gives the engine dense vectors, whose results the oracle's tests vouch for.
#pragma once

#include <nonlin/nonlin.h>

#include <vector>

#include "fuzz/draft.h"
#include "oracle/dtype.h"

namespace proof {

// Aborts, which is how libFuzzer learns of a fault.
void require(bool holds, const char* claim);

// False if a tensor of an accepted call leaves the buffers, which only their owner can know, or is
// too large for a quick run.
bool is_runnable(const nonlin_call& call, const Buffers& buffers);

struct Write {
  char* to;
  Dtype dtype;
  double value;
  double tolerance;  // Zero but for sums and rows, whose bits may depend on the layout.

  [[nodiscard]] bool happened() const;
};

// Of an accepted call that has not run yet. Aborts if it should have been refused.
std::vector<Write> expected_writes(const nonlin_call& call);

}  // namespace proof
