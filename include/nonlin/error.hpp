#pragma once

#include <stdexcept>
#include <string>

#include "nonlin/nonlin.h"

namespace nonlin {
inline namespace v1 {

/// A refused or failed call. The message names the op, the argument and the cause.
class Error : public std::runtime_error {
 public:
  Error(nonlin_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}

  nonlin_status status() const noexcept { return status_; }

 private:
  nonlin_status status_;
};

namespace detail {

inline void check(nonlin_status status) {
  if (status != NONLIN_OK) throw Error(status, nonlin_last_error());
}

}  // namespace detail
}  // namespace v1
}  // namespace nonlin
