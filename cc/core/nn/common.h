// What the kernels of layers share. Every array is float32, with its channels last.
#ifndef TF_PLUGIN_CC_CORE_NN_COMMON_H_
#define TF_PLUGIN_CC_CORE_NN_COMMON_H_

#include <algorithm>
#include <cstdint>

#include "cc/core/runtime/workers.h"
#include "cc/core/simd/instruction_set.h"

namespace tf_plugin::nn {

// The threads and instructions to run on. No result depends on the number of threads.
struct Machine {
  Workers workers;
  InstructionSet instruction_set;
};

enum class Activation { kNone, kRelu, kRelu6 };

// What happens to a result while it is still in cache:
// activation(result * scale + bias + residual). Each array may be null.
struct Finish {
  const float* scale = nullptr;
  const float* bias = nullptr;
  const float* residual = nullptr;  // Laid out as the result is.
  Activation activation = Activation::kNone;
};

struct Range {
  int64_t size() const { return end - begin; }
  int64_t begin, end;
};

// Piece `index` of `count` nearly equal ones of [0, size), which begin at multiples of `unit`.
inline Range Piece(int64_t size, int64_t index, int64_t count, int64_t unit = 1) {
  const int64_t units = (size + unit - 1) / unit;
  const auto start = [&](int64_t i) {
    return std::min(size, (units / count * i + std::min(i, units % count)) * unit);
  };
  return {start(index), start(index + 1)};
}

// How many tasks to cut work of so many cycles into. Handing one over takes microseconds.
inline int64_t TasksFor(double cycles, const Workers& workers) {
  if (workers.count == 1) return 1;
  const double each = std::clamp(cycles / workers.count / 600'000, 2.0, 6.0);
  const int64_t tasks = std::clamp(cycles / 25'000, 1.0, int64_t(each) * 1.0 * workers.count);
  return tasks > workers.count ? tasks / workers.count * workers.count : tasks;
}

// Calls `work(range)` on ranges that cover [0, size).
template <class Work>
void ForRanges(int64_t size, double cycles_each, const Workers& workers, const Work& work) {
  const int64_t tasks = std::min(size, TasksFor(size * cycles_each, workers));
  workers.for_each(tasks, [&](int64_t i) { work(Piece(size, i, tasks)); });
}

}  // namespace tf_plugin::nn

#endif  // TF_PLUGIN_CC_CORE_NN_COMMON_H_
