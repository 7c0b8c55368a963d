// Moves a call's tensors into other layouts, and compares results bit for bit.
#pragma once

#include <array>
#include <string>

#include "harness/call.h"
#include "harness/samples.h"

namespace proof {

enum class Layout { kOffset, kTransposed, kReversed, kStride2, kPaddedRows, kRandom };

inline constexpr std::array kLayouts = {Layout::kOffset,  Layout::kTransposed, Layout::kReversed,
                                        Layout::kStride2, Layout::kPaddedRows, Layout::kRandom};

// A copy in a buffer of its own, with spare elements around it. A null tensor stays null.
Tensor laid_out(const Tensor& tensor, Layout layout, Random& random);
Call laid_out(const Call& call, Layout inputs, Layout outputs, Random& random);

// A call on dense tensors of shape [1, n], made `rows` long by repeating them. Weights stay.
Call repeated(const Call& call, int64_t rows);

// Whether an output is a sum, whose bits may depend on the layout.
bool is_sum(const Call& call, size_t output);

enum class Sums { kCompare, kIgnore };

// Describes the first element that differs in the outputs of two calls that have run, NaN payloads
// aside. A shorter reference is repeated. Outputs that either call skips are ignored.
std::string differences(const Call& call, const Call& reference, Sums sums);

// Describes a change to the buffer of an output, from `laid_out`, outside of its elements.
std::string stray_writes(const Call& call);

}  // namespace proof
