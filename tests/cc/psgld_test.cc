#include "cc/core/optimizers/psgld.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "cc/core/simd/noise.h"
#include "tests/cc/check.h"

namespace tf_plugin {
namespace {

constexpr PsgldStep kStep = {0.01, 0.5, 20, 2, 0.9, 1e-3, -1, 7, 3};

// Updates `size` elements in ranges of `range`, checks them, and returns the weights.
template <class T>
std::vector<T> CheckedStep(ElementType type, int64_t size, int64_t range, InstructionSet set) {
  std::mt19937 random(size);
  std::uniform_real_distribution<T> uniform(0.1, 2);
  FencedArray<T> weights(size), gradient(size), mean_square(size);
  std::vector<float> noise(size);
  FillNoise({7, 3, 5}, 0, size, noise.data(), set);
  std::vector<double> expected_weights, expected_mean_square;
  for (int64_t i = 0; i < size; ++i) {
    weights[i] = uniform(random) - 1;
    gradient[i] = uniform(random) - 1;
    mean_square[i] = uniform(random);
    const double g = gradient[i] + weights[i] / 80.0;
    const double v = 0.9 * mean_square[i] + 0.1 * g * g;
    const double rate = 0.01 / (1e-3 + std::sqrt(v));
    expected_mean_square.push_back(v);
    expected_weights.push_back(weights[i] - rate * g + std::sqrt(rate / 20) * noise[i]);
  }
  for (int64_t begin = 0; begin < size; begin += range) {
    ApplyPsgld(kStep, {type, weights.data(), gradient.data(), mean_square.data(), 5}, begin,
               std::min(begin + range, size), set);
  }
  const double tolerance = sizeof(T) == 4 ? 5e-7 : 1e-14;
  for (int64_t i = 0; i < size; ++i) {
    CHECK(std::abs(weights[i] - expected_weights[i]) < tolerance);
    CHECK(std::abs(mean_square[i] - expected_mean_square[i]) < tolerance);
  }
  return {weights.begin(), weights.end()};
}

void AnyCutGivesTheSameRightBits(InstructionSet set) {
  for (const int64_t size : {1, 3, 15, 16, 17, 255, 256, 257, 1000}) {
    for (const int64_t range : {1, 7, 300}) {
      CHECK(CheckedStep<float>(ElementType::kFloat32, size, range, set) ==
            CheckedStep<float>(ElementType::kFloat32, size, size, set));
      CHECK(CheckedStep<double>(ElementType::kFloat64, size, range, set) ==
            CheckedStep<double>(ElementType::kFloat64, size, size, set));
    }
  }
}

}  // namespace
}  // namespace tf_plugin

int main() { tf_plugin::OnEveryInstructionSet(tf_plugin::AnyCutGivesTheSameRightBits); }
