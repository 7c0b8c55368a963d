#include <atomic>
#include <cstdlib>
#include <new>

#include "support.h"

namespace {

std::atomic<int> allocations = 0;

}  // namespace

void* operator new(size_t size) {
  ++allocations;
  if (void* memory = std::malloc(size == 0 ? 1 : size)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }

namespace api_test {
namespace {

TEST(Allocation, NoneInARepeatedCall) {
  const Floats x(64, -1);
  Floats y(64);
  const nonlin::View matrix(x, {8, 8});
  nonlin::GeluLayer<float> layer;
  const auto count = [&] {
    const int before = allocations;
    nonlin::elu(x, y, {.alpha = 2});
    nonlin::silu.backward(matrix, matrix.transposed(), nonlin::View(y, {8, 8}));
    layer.backward(layer.forward(matrix), matrix);
    return allocations - before;
  };
  EXPECT_GT(count(), 0) << "the layer's first call allocates its buffers";
  EXPECT_EQ(count(), 0);
}

}  // namespace
}  // namespace api_test
