// ELU in place, then its gradient from the output alone, written over the incoming gradient.
#include <cstdio>
#include <nonlin/nonlin.hpp>
#include <vector>

int main() {
  const std::vector<float> x{-1, 0, 2};
  std::vector<float> y = x;
  std::vector<float> grad(x.size(), 1);

  nonlin::elu(y, y, {.alpha = 2});
  nonlin::elu.backward_from_output(grad, y, grad, {.alpha = 2});

  for (size_t i = 0; i < x.size(); ++i) {
    std::printf("elu(%g) = %g, with slope %g\n", x[i], y[i], grad[i]);
  }
}
