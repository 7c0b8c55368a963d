// A PReLU layer learns the two slopes that made its targets, by gradient descent.
#include <cstdio>
#include <nonlin/nonlin.hpp>
#include <vector>

int main() {
  constexpr int kRows = 3;
  constexpr int kChannels = 2;
  const std::vector<float> inputs{-1, -2, 3, -1, -2, 1};
  const nonlin::View x(inputs, {kRows, kChannels});

  nonlin::PreluLayer<float> teacher({0.1F, 0.6F});
  nonlin::PreluLayer<float> student({0.25F, 0.25F});
  const nonlin::View target = teacher.forward(x);

  for (int step = 0; step < 50; ++step) {
    const nonlin::View error = student.forward(x);
    for (int64_t i = 0; i < error.size(); ++i) error.data()[i] -= target.data()[i];

    student.zero_grad();
    student.backward(error, x, /*scale=*/1.0 / kRows);
    for (size_t c = 0; c < kChannels; ++c) student.weight()[c] -= 0.3F * student.weight_grad()[c];
  }
  std::printf("learned slopes: %.3f %.3f\n", student.weight()[0], student.weight()[1]);
}
