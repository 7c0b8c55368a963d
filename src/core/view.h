// A caller's tensor, checked to be addressable.
#pragma once

#include <cstdint>
#include <ostream>
#include <span>

#include "core/dtype.h"
#include "nonlin/nonlin.h"

namespace nonlin {

struct View {
  const char* name;
  char* data;
  DType dtype;
  int cuda_device;  // -1 on the CPU.
  int rank;
  int64_t count;
  const int64_t* shape;
  int64_t strides[NONLIN_MAX_RANK];  // In bytes; 0 where the size is 1, or the view is empty.
  uintptr_t begin;                   // The span of its bytes; empty if the view is.
  uintptr_t end;

  // Throws a Failure that names the argument and what is wrong with it.
  void read(const DLTensor& tensor, const char* argument);
};

// Prints as "[2, 3]".
struct Shape {
  std::span<const int64_t> sizes;
};
std::ostream& operator<<(std::ostream& out, Shape shape);

inline Shape shape_of(const View& view) { return {{view.shape, static_cast<size_t>(view.rank)}}; }

}  // namespace nonlin
