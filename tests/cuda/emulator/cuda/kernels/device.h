// Stands in for src/cuda/kernels/device.h: a block's threads take turns, in a shuffled order.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "cuda/runtime.h"
#include "emulator.h"

#define NL_DEVICE inline
#define NL_DEVICE_CALL inline __attribute__((noinline))
#define NL_UNROLL

namespace nonlin::cuda {

template <class T>
T& at_address(uint64_t address) {
  emulator::Schedule::require(address % sizeof(T) == 0, "an access is aligned to its size");
  return *reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

inline void store_words(uint64_t address, const uint32_t (&words)[4]) {
  std::memcpy(at_address<uint32_t[4]>(address), words, sizeof(words));
}

template <int kThreads>
struct Block {
  template <class T>
  class Each {
   public:
    // A register starts as garbage. This garbage is NaN.
    Each() { std::memset(static_cast<void*>(values_), 0xff, sizeof(values_)); }
    T& operator[](int thread) { return values_[own(thread)]; }
    const T& operator[](int thread) const { return values_[own(thread)]; }

   private:
    friend Block;
    T values_[kThreads];
  };

  [[nodiscard]] uint32_t index() const { return emulator::schedule.block; }

  template <class T>
  [[nodiscard]] T* shared() const {
    return reinterpret_cast<T*>(emulator::schedule.shared.data());
  }

  template <class Work>
  void each_thread(Work work) const {
    emulator::schedule.each_thread(
        [](void* context, int thread) { (*static_cast<Work*>(context))(thread); }, &work);
  }

  template <class T>
  [[nodiscard]] Each<T> exchange(const Each<T>& value, int bit) const {
    static_assert(sizeof(T) % 4 == 0 && std::is_trivially_copyable_v<T>, "shuffles move words");
    emulator::Schedule::require(emulator::schedule.thread < 0, "all threads exchange together");
    emulator::Schedule::require(bit > 0 && bit < kThreads && (bit & (bit - 1)) == 0,
                                "an exchange is across one bit of a thread's index");
    Each<T> other;
    for (int thread = 0; thread < kThreads; ++thread) {
      other.values_[thread] = value.values_[thread ^ bit];
    }
    return other;
  }

 private:
  static int own(int thread) {
    emulator::Schedule::require(thread >= 0 && thread == emulator::schedule.thread,
                                "a thread sees only its own variables");
    return thread;
  }
};

template <class Body>
void launch(const Body& body, uint32_t blocks, void* stream, uint32_t shared_bytes = 0) {
  static_assert(sizeof(Body) <= 4096, "too large for a kernel's argument");
  static constexpr emulator::Kernel kKernel = {
      sizeof(Body),
      [](const void* copy) { (*static_cast<const Body*>(copy))(Block<Body::kThreads>{}); }};
  launch_kernel(&kKernel, &body, blocks, Body::kThreads, shared_bytes, stream);
}

}  // namespace nonlin::cuda
