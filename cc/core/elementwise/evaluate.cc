#include "cc/core/elementwise/evaluate.h"

#include <algorithm>
#include <atomic>

#include "cc/core/elementwise/operations.h"
#include "cc/core/runtime/buffer.h"
#include "hwy/base.h"

namespace tf_plugin {
namespace {

// Tiles are small enough for a few to stay in L1. A backend gets larger tiles, to spread the cost
// of each call.
constexpr int64_t kTileBytes = 2048, kForeignTileBytes = 16384;
// The least work, in steps times elements, that is worth handing to another thread.
constexpr int64_t kTaskWork = 200'000;
constexpr int64_t kMostTasks = 256, kMostPartialSums = 16;

template <class From, class T>
void Load(const From* array, const Broadcast& broadcast, int64_t first, int64_t count, T* tile) {
  broadcast.ForEachRun(first, count, [&](int64_t index, int64_t done, int64_t size) {
    if (broadcast.moves()) {
      std::copy_n(array + index, size, tile + done);
    } else {
      std::fill_n(tile + done, size, static_cast<T>(array[index]));
    }
  });
}

template <class T>
class Evaluator {
 public:
  Evaluator(const Evaluation& evaluation, InstructionSet instruction_set)
      : evaluation_(evaluation),
        instruction_set_(instruction_set),
        operations_(Operations<T>(instruction_set)) {
    const std::vector<Array>& arrays = evaluation.plan.arrays;
    constants_.reserve(arrays.size());
    for (const Array& array : arrays) {
      if (array.kind == Array::kInput) {
        arrays_.push_back(const_cast<void*>(evaluation.inputs[array.index]));
      } else if (array.kind == Array::kOutput) {
        arrays_.push_back(evaluation.outputs[array.index]);
      } else if (array.kind == Array::kConstant) {
        arrays_.push_back(
            &constants_.emplace_back(evaluation.region.instructions[array.index].constant));
      } else {
        arrays_.push_back(temporaries_.emplace_back(array.size).data());
      }
    }
    for (const int sum : evaluation.plan.sums) std::fill_n(Data(sum), arrays[sum].size, T{0});
  }

  std::string Run(const Workers& workers) {
    for (const Pass& pass : evaluation_.plan.passes) {
      RunPass(pass, workers);
      if (failed_) return failure_;
    }
    return "";
  }

 private:
  T* Data(int array) const { return static_cast<T*>(arrays_[array]); }
  int64_t Size(int array) const { return evaluation_.plan.arrays[array].size; }

  const ForeignFunction* FunctionOf(const Step& step) const {
    const Instruction& instruction = evaluation_.region.instructions[step.instruction];
    const bool calls = step.kind == Step::kCompute && instruction.kind == Instruction::kCall;
    return calls ? evaluation_.functions[instruction.index].get() : nullptr;
  }

  bool IsSlow(const Step& step) const {
    const Instruction& instruction = evaluation_.region.instructions[step.instruction];
    return instruction.kind == Instruction::kOperation && operations_[instruction.index].slow;
  }

  void RunPass(const Pass& pass, const Workers& workers) {
    int64_t tile = kTileBytes / sizeof(T), summed = 0;
    bool thread_safe = true;
    for (const Step& step : pass.steps) {
      if (step.kind == Step::kAccumulate) summed += Size(step.array);
      if (const ForeignFunction* function = FunctionOf(step)) {
        const int64_t multiple = function->limits.length_multiple;
        tile = hwy::RoundUpTo(std::max<int64_t>(tile, kForeignTileBytes / sizeof(T)), multiple);
        thread_safe &= !function->lock;
      }
    }
    tile = std::min(tile, pass.size);
    const int64_t tiles = hwy::DivCeil(pass.size, tile);
    const int64_t per_task = hwy::DivCeil(kTaskWork, pass.steps.size());
    int64_t tasks = std::min({pass.size / per_task, tiles, kMostTasks});
    // Each task but the first has sums of its own, which together stay small.
    if (summed > 0) tasks = std::min({tasks, kMostPartialSums, pass.size / summed / 8});
    tasks = std::max<int64_t>(tasks, 1);

    const int64_t stride = hwy::RoundUpTo(summed, 16);
    const Buffer<T> partial_sums((tasks - 1) * stride);
    (thread_safe ? workers : Workers()).for_each(tasks, [&](int64_t task) {
      T* const sums = task == 0 ? nullptr : partial_sums.data() + (task - 1) * stride;
      if (sums) std::fill_n(sums, summed, T{0});
      const int64_t end = std::min(pass.size, tiles * (task + 1) / tasks * tile);
      RunTiles(pass, tile, tiles * task / tasks * tile, end, sums);
    });
    for (int64_t task = 1; task < tasks && summed > 0; ++task) {
      const T* sums = partial_sums.data() + (task - 1) * stride;
      for (const Step& step : pass.steps) {
        if (step.kind != Step::kAccumulate) continue;
        AddTo(Data(step.array), sums, Size(step.array));
        sums += Size(step.array);
      }
    }
  }

  void RunTiles(const Pass& pass, int64_t tile, int64_t first, int64_t end, T* own_sums) {
    const int64_t stride = hwy::RoundUpTo(tile, 16);
    const Buffer<T> slots(pass.slots * stride);
    const auto at = [&](Place place) {
      return place.in_slot ? slots.data() + place.index * stride : Data(place.index) + first;
    };
    for (const Step& step : pass.once) LoadStep(step, 0, tile, at(step.place));
    for (; first < end && !failed_; first += tile) {
      const int64_t count = std::min(tile, end - first);
      T* sums = own_sums;
      size_t streams_left = first + 2 * tile <= end ? pass.streams.size() : 0;
      for (const Step& step : pass.steps) {
        T* const place = at(step.place);
        if (step.kind == Step::kCompute) {
          const T* operands[kMostOperands];
          std::transform(step.operands.begin(), step.operands.end(), operands, at);
          const T* ahead[kPrefetchStreams] = {place, place};
          for (int k = 0; k < kPrefetchStreams && streams_left > 0 && IsSlow(step); ++k) {
            ahead[k] = Data(pass.streams[--streams_left]) + first + tile;
          }
          if (!Compute(step, operands, place, count, ahead)) return;
        } else if (step.kind == Step::kLoad) {
          LoadStep(step, first, count, place);
        } else if (step.kind == Step::kAccumulate) {
          Accumulate(step.broadcast, place, first, count, sums ? sums : Data(step.array));
          if (sums) sums += Size(step.array);
        } else if (evaluation_.plan.arrays[step.array].is_bool) {
          std::copy_n(place, count, static_cast<bool*>(arrays_[step.array]) + first);
        } else {
          std::copy_n(place, count, Data(step.array) + first);
        }
      }
    }
  }

  void LoadStep(const Step& step, int64_t first, int64_t count, T* tile) const {
    if (evaluation_.plan.arrays[step.array].is_bool) {
      Load(static_cast<const bool*>(arrays_[step.array]), step.broadcast, first, count, tile);
    } else {
      Load(Data(step.array), step.broadcast, first, count, tile);
    }
  }

  bool Compute(const Step& step, const T* const* operands, T* out, int64_t count,
               const T* const* ahead) {
    const Instruction& instruction = evaluation_.region.instructions[step.instruction];
    if (instruction.kind == Instruction::kOperation) {
      operations_[instruction.index].evaluate(operands, out, count, ahead);
    } else if (instruction.kind == Instruction::kBroadcastLike) {
      std::copy_n(operands[0], count, out);
    } else if (const int status = CallForeign(*FunctionOf(step), operands, out, count)) {
      if (!failed_.exchange(true)) {
        failure_ = FunctionOf(step)->symbol + " of the backend '" + FunctionOf(step)->backend +
                   "' failed with status " + std::to_string(status);
      }
      return false;
    }
    return true;
  }

  void AddTo(T* sums, const T* terms, int64_t size) const {
    static const int add = FindOperation("add");
    const T* const operands[] = {sums, terms};
    operations_[add].evaluate(operands, sums, size, nullptr);
  }

  void Accumulate(const Broadcast& broadcast, const T* tile, int64_t first, int64_t count,
                  T* sums) const {
    broadcast.ForEachRun(first, count, [&](int64_t index, int64_t done, int64_t size) {
      if (size < 16) {
        for (int64_t i = 0; i < size; ++i) sums[index + i * broadcast.moves()] += tile[done + i];
      } else if (broadcast.moves()) {
        AddTo(sums + index, tile + done, size);
      } else {
        sums[index] += Sum(tile + done, size, instruction_set_);
      }
    });
  }

  const Evaluation& evaluation_;
  const InstructionSet instruction_set_;
  const std::vector<Operation<T>>& operations_;
  std::vector<void*> arrays_;
  std::vector<T> constants_;
  std::vector<Buffer<T>> temporaries_;
  std::atomic<bool> failed_ = false;
  std::string failure_;
};

}  // namespace

template <class T>
std::string Evaluate(const Evaluation& evaluation, const Workers& workers,
                     InstructionSet instruction_set) {
  return Evaluator<T>(evaluation, instruction_set).Run(workers);
}

template std::string Evaluate<float>(const Evaluation&, const Workers&, InstructionSet);
template std::string Evaluate<double>(const Evaluation&, const Workers&, InstructionSet);

}  // namespace tf_plugin
