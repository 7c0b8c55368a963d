// The C++20 API of nonlin: header-only, over the C ABI. docs/cpp.md is its manual.
//
//   nonlin::elu(x, y, {.alpha = 1});
//   nonlin::elu.backward(grad, x, dx, {.alpha = 1});
#pragma once

#include "nonlin/generated/ops.hpp"  // IWYU pragma: export
#include "nonlin/process.hpp"        // IWYU pragma: export
