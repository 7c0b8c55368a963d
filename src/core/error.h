#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

#include "nonlin/nonlin.h"

namespace nonlin {

// A refusal or a failure. The C entry points turn it into a status.
struct Failure : std::runtime_error {
  nonlin_status status;

  Failure(nonlin_status code, const std::string& message) : runtime_error(message), status(code) {}
};

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(nonlin_status status, const Parts&... parts) {
  std::ostringstream message;
  message.exceptions(std::ios::badbit);  // Or a failed allocation would cut the message short.
  message.imbue(std::locale::classic());
  (message << ... << parts);
  throw Failure(status, message.str());
}

}  // namespace nonlin
