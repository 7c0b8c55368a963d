// What a call must give, from the oracle and the chain rule.
#pragma once

#include <string>
#include <vector>

#include "harness/call.h"

namespace proof {

struct Expected {
  std::vector<Truth> elements;
  double bound = 0;  // In ULP.
};

// Per output. Ask before the call runs, since it may overwrite what it reads.
std::vector<Expected> expected_outputs(const Call& call, Oracle& oracle);

// Runs the call. Describes the worst element of each output that is past its bound, if any.
std::string errors_of(const Call& call, Oracle& oracle);

}  // namespace proof
