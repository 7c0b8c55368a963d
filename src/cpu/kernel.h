// What the drivers, built once, know of the kernels, built once per instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/job.h"
#include "core/passes/pass.h"
#include "cpu/row_kernel.h"

namespace nonlin::cpu {

// Every kernel's step divides this many elements.
inline constexpr int kMaxStep = 64;

inline constexpr int kCacheLine = 64;

inline constexpr ptrdiff_t kTableEntries = 1 << 16;

// A run of contiguous elements of each operand, a whole number of steps long.
struct Strip {
  char* data[kMaxOperands];
  // Bytes from one step to the next: 0 for a repeated input, or an output that is thrown away.
  ptrdiff_t advance[kMaxOperands];
  int64_t steps;
  unsigned streamed;  // A bit for each output, aligned to a cache line, that bypasses the caches.
};

struct Kernel {
  void (*run)(const void* context, const Strip& strip);  // The context: parameters, or tables.
  int step;                                              // Elements at a time: a power of two.
  DType dtype;       // What it reads and writes; the driver converts anything else.
  unsigned weights;  // A bit for each operand that it takes in the compute type instead.
  Lookup lookup;
  bool costly;
  const RowKernel* rows = nullptr;  // A row op has this, and none of the above.
};

// Rows of elements, anywhere in memory. Strides are in bytes.
struct Block {
  char* data;
  int64_t column_stride;
  int64_t row_stride;
};

// The loops of an instruction set that serve every op.
struct Support {
  void (*copy)(int element_size, Block from, Block to, int64_t rows, int64_t columns);
  // Between a 16-bit dtype and float32.
  void (*widen)(DType dtype, const char* from, char* to, int64_t count);
  void (*narrow)(DType dtype, const char* from, char* to, int64_t count);
  // Terms are in the compute type. The order of additions is the same on every instruction set.
  Sum (*sum)(DType dtype, const char* terms, int64_t count);
  void (*add_each)(DType dtype, const char* terms, int64_t count, double* high, double* low);
  // The kernel that reads tables in place of a formula. Its context is their address.
  Kernel (*lookup_kernel)(Lookup lookup, DType dtype);
  // Orders streamed stores before later ones.
  void (*fence)();
};

struct Isa {
  const char* name;
  const Support* support;
  Kernel (*const* kernel)(const PassId& id);  // By op.
};

}  // namespace nonlin::cpu
