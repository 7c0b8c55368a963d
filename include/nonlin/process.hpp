// Settings of the whole process, and facts about it. nonlin.h describes each.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "nonlin/error.hpp"

namespace nonlin {
inline namespace v1 {

inline std::string_view version() { return nonlin_version(); }

inline int num_threads() { return nonlin_num_threads(); }

inline void set_num_threads(int count) { detail::check(nonlin_set_num_threads(count)); }

inline void set_isa(const char* cap) { detail::check(nonlin_set_isa(cap)); }

inline std::optional<std::string> info(const char* key) {
  const char* value = nonlin_info(key);
  if (value == nullptr) return std::nullopt;
  return value;
}

}  // namespace v1
}  // namespace nonlin
