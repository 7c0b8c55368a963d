// Rearranges a loop, which knows no op, into the fewest and most regular axes.
#pragma once

#include "core/job.h"

namespace nonlin {

// Drops axes of size 1, orders the rest from the innermost by the first output's memory, makes that
// output's strides positive, and merges axes where every operand allows it. The loop must not be
// empty.
void simplify(Loop& loop);

// An axis along which some operand is denser than along the innermost one, or -1.
int transposed_axis(const Loop& loop);

// The axis along which the summed output varies, or -1.
int channel_axis(const Loop& loop);

inline int64_t divide_up(int64_t count, int64_t size) { return (count + size - 1) / size; }

}  // namespace nonlin
