#include "stream_copy.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <cstdint>

namespace nonlin::python {
namespace {

namespace nb = nanobind;

template <class Byte>
using Bytes = nb::ndarray<Byte, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

[[gnu::target("avx2")]] void stream_or(uint8_t* target, const uint8_t* first, const uint8_t* second,
                                       size_t size) {
  constexpr size_t kStep = sizeof(__m256i);
  const size_t head = std::min(size, -reinterpret_cast<uintptr_t>(target) % kStep);
  size_t i = 0;
  for (; i < head; ++i) target[i] = first[i] | second[i];
  for (; i + kStep <= size; i += kStep) {
    const __m256i a = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(first + i));
    const __m256i b = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(second + i));
    _mm256_stream_si256(reinterpret_cast<__m256i*>(target + i), a | b);
  }
  for (; i < size; ++i) target[i] = first[i] | second[i];
  _mm_sfence();
}

void stream_copy(const Bytes<uint8_t>& target, const Bytes<const uint8_t>& first,
                 const Bytes<const uint8_t>& second) {
  const Bytes<const uint8_t>& other = second.is_valid() ? second : first;
  if (first.size() != target.size() || other.size() != target.size()) {
    throw nb::value_error("stream_copy: the lengths differ");
  }
  const nb::gil_scoped_release released;
  stream_or(target.data(), first.data(), other.data(), target.size());
}

}  // namespace

void define_stream_copy(nb::module_& module) {
  if (!__builtin_cpu_supports("avx2")) return;
  module.def("stream_copy", stream_copy, nb::arg("target").noconvert(),
             nb::arg("first").noconvert(), nb::arg("second").noconvert().none() = nb::none());
}

}  // namespace nonlin::python
#else
void nonlin::python::define_stream_copy(nanobind::module_& /*module*/) {}
#endif
