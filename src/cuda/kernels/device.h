// A block of GPU threads, as the kernel bodies see it, and how a body is launched.
//
// A body is code for a whole block: per-thread work goes through each_thread, and threads meet only
// in exchange. So tests can run the same bodies on the host, with another Block.
#pragma once

#include <cstdint>
#include <cstring>

#include "cuda/runtime.h"

#define NL_DEVICE __device__ __forceinline__
// For rare paths that every kernel shares: one copy keeps kernels small and quick to compile.
#define NL_DEVICE_CALL static __device__ __noinline__
#define NL_UNROLL _Pragma("unroll")

namespace nonlin::cuda {

// A plain cast would hide from the compiler that the address is in global memory.
template <class T>
NL_DEVICE T& at_address(uint64_t address) {
  return *static_cast<T*>(__cvta_global_to_generic(address));
}

// One 16-byte store. The compiler splits a plain one into four where the words were floats.
NL_DEVICE void store_words(uint64_t address, const uint32_t (&words)[4]) {
  asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(words[0]),
               "r"(words[1]), "r"(words[2]), "r"(words[3])
               : "memory");
}

template <int kThreads>
struct Block {
  // A variable that each thread has its own of, indexed by the thread.
  template <class T>
  struct Each {
    T mine;
    NL_DEVICE T& operator[](int /*thread*/) { return mine; }
    NL_DEVICE const T& operator[](int /*thread*/) const { return mine; }
  };

  NL_DEVICE uint32_t index() const { return blockIdx.x; }

  // The launch's shared memory. A thread may only use its own part: nothing here is a barrier.
  template <class T>
  NL_DEVICE T* shared() const {
    extern __shared__ uint4 launch_memory[];
    return reinterpret_cast<T*>(launch_memory);
  }

  template <class Work>
  NL_DEVICE void each_thread(Work work) const {
    work(static_cast<int>(threadIdx.x));
  }

  // The value of thread (own ^ bit). All threads must call it, with one bit.
  template <class T>
  NL_DEVICE Each<T> exchange(const Each<T>& value, int bit) const {
    Each<T> other;
    if (bit < 32) {
      uint32_t words[sizeof(T) / 4];
      memcpy(words, &value.mine, sizeof(T));
      NL_UNROLL for (uint32_t& word : words) word = __shfl_xor_sync(0xffffffff, word, bit);
      memcpy(&other.mine, words, sizeof(T));
    } else {
      static_assert(sizeof(T) * kThreads <= 8 << 10, "more than runtime.cpp sets aside");
      __shared__ T values[kThreads];
      values[threadIdx.x] = value.mine;
      __syncthreads();
      other.mine = values[threadIdx.x ^ bit];
      __syncthreads();
    }
    return other;
  }
};

template <class Body>
__global__ void __launch_bounds__(Body::kThreads) kernel(const __grid_constant__ Body body) {
  body(Block<Body::kThreads>{});
}

template <class Body>
void launch(const Body& body, uint32_t blocks, void* stream, uint32_t shared_bytes = 0) {
  static_assert(sizeof(Body) <= 4096, "too large for a kernel's argument");
  launch_kernel(reinterpret_cast<const void*>(&kernel<Body>), &body, blocks, Body::kThreads,
                shared_bytes, stream);
}

}  // namespace nonlin::cuda
