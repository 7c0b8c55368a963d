// This instruction set's members of cpu::Support.
#pragma once

#include "cpu/kernel.h"

namespace nonlin::NONLIN_ISA {

void copy_block(int element_size, cpu::Block from, cpu::Block to, int64_t rows, int64_t columns);
void widen_run(DType dtype, const char* from, char* to, int64_t count);
void narrow_run(DType dtype, const char* from, char* to, int64_t count);
Sum sum_terms(DType dtype, const char* terms, int64_t count);
void add_each_term(DType dtype, const char* terms, int64_t count, double* high, double* low);
cpu::Kernel lookup_kernel(Lookup lookup, DType dtype);

}  // namespace nonlin::NONLIN_ISA
