#include "cc/core/optimizers/sampler.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "cc/core/random/noise.h"
#include "tests/cc/check.h"

namespace tf_plugin {
namespace {

constexpr int64_t kRows = 5;
const std::vector<int64_t> kIndices = {4, 1, 4, 2, 4};

enum class Gradient { kDense, kSparse, kLazy };

void StepByDefinition(Sampler sampler, double gradient, double noise, double& w, double& slot) {
  const double g = gradient + w / 80;
  if (sampler == Sampler::kSghmc) {
    w += slot = 0.75 * slot - 0.01 * g + std::sqrt(0.25 * 0.01 / 20) * noise;
    return;
  }
  double rate = 0.01;
  if (sampler == Sampler::kPsgld) rate /= 1e-3 + std::sqrt(slot = 0.9 * slot + 0.1 * g * g);
  w += -rate * g + std::sqrt(rate / 20) * noise;
}

// Updates a table in ranges of `range` elements, checks it, and returns the weights.
template <class T>
std::vector<T> CheckedStep(Sampler sampler, Gradient kind, int64_t row_size, int64_t range,
                           InstructionSet set) {
  const int64_t size = kRows * row_size;
  std::mt19937 random(size);
  std::uniform_real_distribution<T> uniform(0.1, 2);
  FencedArray<T> weights(size), slot(size), dense(size), slices(kIndices.size() * row_size);
  for (size_t i = 0; i < kIndices.size() * row_size; ++i) {
    dense[kIndices[i / row_size] * row_size + i % row_size] += slices[i] = uniform(random) - 1;
  }
  std::vector<float> noise(size);
  FillNoise({7, 3, 5}, 0, size, noise.data(), set);
  std::vector<double> expected_weights(size), expected_slot(size);
  for (int64_t i = 0; i < size; ++i) {
    expected_weights[i] = weights[i] = uniform(random) - 1;
    expected_slot[i] = slot[i] = uniform(random);
    if (kind != Gradient::kLazy || std::count(kIndices.begin(), kIndices.end(), i / row_size)) {
      StepByDefinition(sampler, dense[i], noise[i], expected_weights[i], expected_slot[i]);
    }
  }

  const SparseRows rows = GroupByRow(kIndices, row_size);
  SamplerVariable variable = {sizeof(T) == 4 ? ElementType::kFloat32 : ElementType::kFloat64,
                              weights.data(), sampler == Sampler::kSgld ? nullptr : slot.data(),
                              kind == Gradient::kDense ? dense.data() : slices.data(), 5};
  variable.rows = kind == Gradient::kDense ? nullptr : &rows;
  variable.lazy = kind == Gradient::kLazy;
  const int64_t end = variable.lazy ? 3 * row_size : size;
  for (int64_t begin = 0; begin < end; begin += range) {
    ApplySampler({sampler, 0.01, 0.5, 20, 2, 7, 3, 0.9, 1e-3, -1, 0.75}, variable, begin,
                 std::min(begin + range, end), set);
  }
  const double tolerance = sizeof(T) == 4 ? 5e-7 : 1e-14;
  for (int64_t i = 0; i < size; ++i) {
    CHECK(std::abs(weights[i] - expected_weights[i]) < tolerance);
    CHECK(std::abs(slot[i] - expected_slot[i]) < tolerance);
  }
  return {weights.begin(), weights.end()};
}

template <class T>
void AnyCutGivesTheSameRightBits(InstructionSet set) {
  for (const Sampler sampler : {Sampler::kSgld, Sampler::kPsgld, Sampler::kSghmc}) {
    for (const int64_t row_size : {1, 3, 15, 16, 17, 383, 384, 385, 800}) {
      const auto step = [&](Gradient kind, int64_t range) {
        return CheckedStep<T>(sampler, kind, row_size, range, set);
      };
      for (const int64_t range : {1, 7, 300}) {
        CHECK(step(Gradient::kDense, range) == step(Gradient::kDense, 9999));
        CHECK(step(Gradient::kSparse, range) == step(Gradient::kDense, 9999));
        CHECK(step(Gradient::kLazy, range) == step(Gradient::kLazy, 9999));
      }
    }
  }
}

void RowsAreGroupedInAStableOrder() {
  const int64_t huge = int64_t{1} << 62;
  const SparseRows grouped = GroupByRow({huge, 256, 1, 256, 0, huge}, 1);
  CHECK((grouped.rows == std::vector<int64_t>{0, 1, 256, huge}));
  CHECK((grouped.starts == std::vector<int64_t>{0, 1, 2, 4, 6}));
  CHECK((grouped.slices == std::vector<int64_t>{4, 2, 1, 3, 0, 5}));
  CHECK(GroupByRow({}, 1).rows.empty());
}

}  // namespace
}  // namespace tf_plugin

int main() {
  tf_plugin::OnEveryInstructionSet(tf_plugin::AnyCutGivesTheSameRightBits<float>,
                                   tf_plugin::AnyCutGivesTheSameRightBits<double>);
  tf_plugin::RowsAreGroupedInAStableOrder();
}
