// The dtypes, as run-time values.
#pragma once

#include <cstdint>
#include <type_traits>

#include "lanes/storage.h"

namespace nonlin {

enum class DType : uint8_t { kFloat64, kFloat32, kFloat16, kBFloat16 };

NL_FN constexpr int size_of(DType dtype) {
  return dtype == DType::kFloat64 ? 8 : dtype == DType::kFloat32 ? 4 : 2;
}

NL_FN constexpr DType compute_dtype(DType dtype) {
  return dtype == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
}

inline const char* name_of(DType dtype) {
  constexpr const char* kNames[] = {"float64", "float32", "float16", "bfloat16"};
  return kNames[static_cast<int>(dtype)];
}

template <class Storage>
inline constexpr DType kDTypeOf = std::is_same_v<Storage, double>    ? DType::kFloat64
                                  : std::is_same_v<Storage, float>   ? DType::kFloat32
                                  : std::is_same_v<Storage, Float16> ? DType::kFloat16
                                                                     : DType::kBFloat16;

// Calls visit(Storage{}) with the dtype's storage type.
template <class Visit>
inline auto visit_dtype(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::kFloat64:
      return visit(double{});
    case DType::kFloat32:
      return visit(float{});
    case DType::kFloat16:
      return visit(Float16{});
    default:
      return visit(BFloat16{});
  }
}

// One element of a dtype that is known only at run time.
NL_FN double read_element(const char* from, DType dtype) {
  switch (dtype) {
    case DType::kFloat64:
      return *reinterpret_cast<const double*>(from);
    case DType::kFloat32:
      return *reinterpret_cast<const float*>(from);
    case DType::kFloat16:
      return widen(*reinterpret_cast<const Float16*>(from));
    default:
      return widen(*reinterpret_cast<const BFloat16*>(from));
  }
}

NL_FN void write_element(double value, char* to, DType dtype) {
  switch (dtype) {
    case DType::kFloat64:
      *reinterpret_cast<double*>(to) = value;
      break;
    case DType::kFloat32:
      *reinterpret_cast<float*>(to) = narrow<float>(value);
      break;
    case DType::kFloat16:
      *reinterpret_cast<Float16*>(to) = narrow<Float16>(value);
      break;
    default:
      *reinterpret_cast<BFloat16*>(to) = narrow<BFloat16>(value);
  }
}

}  // namespace nonlin
