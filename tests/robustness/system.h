// Stands between the library and the system's memory and threads, to count and to refuse them.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

namespace proof {

// Called before each of this thread's allocations, but for its own. It may throw std::bad_alloc.
inline thread_local const std::function<void()>* before_allocation = nullptr;
inline std::atomic<int64_t> live_allocations = 0;

inline std::atomic<int> thread_limit =
    INT32_MAX;  // pthread_create fails once so many have started.
inline std::atomic<int> threads_started = 0;

}  // namespace proof
