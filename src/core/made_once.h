#pragma once

#include <atomic>
#include <memory>

namespace nonlin {

// The object in `slot`, made on first use. It is never destroyed: threads may still call while the
// process exits. A local static will not do, as a child forked during its making would wait for
// ever.
template <class T>
T& made_once(std::atomic<T*>& slot) {
  T* existing = slot.load(std::memory_order_acquire);
  if (existing != nullptr) return *existing;
  auto fresh = std::make_unique<T>();
  return *(slot.compare_exchange_strong(existing, fresh.get()) ? fresh.release() : existing);
}

}  // namespace nonlin
