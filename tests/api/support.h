#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "nonlin/nonlin.hpp"

namespace api_test {

using Floats = std::vector<float>;

/// The elements of a view of rank 1 or 2, in row-major order.
template <class T>
Floats elements(const nonlin::View<T>& view) {
  const int64_t columns = view.shape()[view.rank() - 1];
  Floats result;
  for (int64_t i = 0; i < view.size(); ++i) {
    result.push_back(
        static_cast<float>(view.rank() == 1 ? view(i) : view(i / columns, i % columns)));
  }
  return result;
}

/// Whether the call throws a nonlin::Error whose message holds this text.
template <class Call>
testing::AssertionResult refuses(const std::string& text, const Call& call) {
  try {
    call();
  } catch (const nonlin::Error& error) {
    if (std::string(error.what()).find(text) != std::string::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "the message is: " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace api_test
