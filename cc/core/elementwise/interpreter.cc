#include "cc/core/elementwise/interpreter.h"

#include <algorithm>

#include "hwy/base.h"

namespace tf_plugin {

// A backend gets larger tiles, to spread the cost of each call.
constexpr int64_t kTileBytes = 2048, kForeignTileBytes = 16384;

template <class T>
Interpreter<T>::Interpreter(const Plan& plan, const Pass& pass, InstructionSet instruction_set)
    : plan_(plan),
      pass_(pass),
      instruction_set_(instruction_set),
      operations_(Operations<T>(instruction_set)) {
  const size_t to_the_end = pass.steps.size();
  std::vector<size_t> last_use(pass.steps.size());
  for (size_t s = 0; s < pass.steps.size(); ++s) {
    for (const int operand : pass.steps[s].operands) last_use[operand] = s;
  }
  const auto is_plain = [&](int a) {
    return ArrayOf(a).storage == Storage::kWide && ArrayOf(a).size == pass.size;
  };
  for (size_t a = 0; a < pass.accesses.size(); ++a) {
    if (pass.accesses[a].kind != Access::kRead) last_use[pass.accesses[a].step] = to_the_end;
    if (is_plain(a) && !ArrayOf(a).in_blocks) prefetched_.push_back(a);
  }
  std::vector<int> free;
  for (size_t s = 0; s < pass.steps.size(); ++s) {
    const Step& step = pass.steps[s];
    if (IsUniform(step)) {
      last_use[s] = to_the_end;
      slot_of_.push_back(slots_++);
    } else if (step.kind == Step::kRead && is_plain(step.index) && last_use[s] != to_the_end) {
      slot_of_.push_back(kInPlace);
    } else if (free.empty()) {
      slot_of_.push_back(slots_++);
    } else {
      slot_of_.push_back(free.back());
      free.pop_back();
    }
    for (const int operand : step.operands) {
      if (last_use[operand] != s || slot_of_[operand] == kInPlace) continue;
      free.push_back(slot_of_[operand]);
      last_use[operand] = to_the_end;  // The step may have it twice.
    }
  }
}

template <class T>
bool Interpreter<T>::IsUniform(const Step& step) const {
  return step.kind == Step::kConstant ||
         (step.kind == Step::kRead && ArrayOf(step.index).size == 1);
}

template <class T>
int64_t Interpreter<T>::TileSize(const ForeignFunctions& functions) const {
  int64_t tile = kTileBytes / sizeof(T);
  for (const Step& step : pass_.steps) {
    if (step.kind != Step::kCall) continue;
    tile = hwy::RoundUpTo(std::max<int64_t>(tile, kForeignTileBytes / sizeof(T)),
                          functions[step.index]->limits.length_multiple);
  }
  return std::min(tile, pass_.size);
}

template <class T>
std::string Interpreter<T>::Run(const View* views, int64_t first, int64_t end,
                                const ForeignFunctions& functions, int64_t tile, T* scratch) const {
  const auto value = [&](int s) {
    return slot_of_[s] == kInPlace ? reinterpret_cast<T*>(views[pass_.steps[s].index].At(first))
                                   : scratch + slot_of_[s] * Stride(tile);
  };
  for (const int64_t start = first; first < end; first += tile) {
    const int64_t count = std::min(tile, end - first);
    size_t to_prefetch = first + 2 * tile <= end ? prefetched_.size() : 0;
    for (size_t s = 0; s < pass_.steps.size(); ++s) {
      const Step& step = pass_.steps[s];
      if (slot_of_[s] == kInPlace || (first != start && IsUniform(step))) continue;
      T* const out = value(s);
      const T* operands[kMostOperands];
      std::transform(step.operands.begin(), step.operands.end(), operands, value);
      if (step.kind == Step::kConstant) {
        std::fill_n(out, count, static_cast<T>(step.constant));
      } else if (step.kind == Step::kRead) {
        Read(step.index, views[step.index], first, count, out);
      } else if (step.kind == Step::kOperation) {
        const T* ahead[kPrefetchStreams] = {out, out};
        for (int k = 0; k < kPrefetchStreams && to_prefetch > 0 && operations_[step.index].slow;
             ++k) {
          ahead[k] = reinterpret_cast<T*>(views[prefetched_[--to_prefetch]].At(first + tile));
        }
        operations_[step.index].evaluate(operands, out, count, ahead);
      } else {
        const ForeignFunction& function = *functions[step.index];
        const std::string fault = CallForeign(function, operands, out, count);
        if (!fault.empty())
          return function.symbol + " of the backend '" + function.backend + "' " + fault;
      }
    }
    for (size_t a = 0; a < pass_.accesses.size(); ++a) {
      const Access& access = pass_.accesses[a];
      if (access.kind == Access::kWrite) Write(a, views[a], first, count, value(access.step));
      if (access.kind == Access::kReduce) Accumulate(a, views[a], first, count, value(access.step));
    }
  }
  return "";
}

template <class T>
void Interpreter<T>::Read(int access, const View& view, int64_t first, int64_t count,
                          T* tile) const {
  const Broadcast& broadcast = pass_.accesses[access].broadcast;
  const Storage storage = ArrayOf(access).storage;
  const int64_t period = std::min(count, broadcast.period());
  if (storage == Storage::kWide && broadcast.HasShortRows()) {
    const T* const array = reinterpret_cast<const T*>(view.data);
    broadcast.ForEachElement(first, period,
                             [array, tile, skipped = view.first](int64_t index, int64_t done) {
                               tile[done] = array[index - skipped];
                             });
  } else {
    ReadRuns(access, view, first, period, tile);
  }
  for (int64_t done = period; done < count; done *= 2) {
    std::copy_n(tile, std::min(done, count - done), tile + done);
  }
}

template <class T>
void Interpreter<T>::ReadRuns(int access, const View& view, int64_t first, int64_t count,
                              T* tile) const {
  const Broadcast& broadcast = pass_.accesses[access].broadcast;
  const Storage storage = ArrayOf(access).storage;
  broadcast.ForEachRun(first, count, [&](int64_t index, int64_t done, int64_t size) {
    const int64_t distinct = broadcast.moves() ? size : 1;
    if (storage == Storage::kWide) {
      std::copy_n(reinterpret_cast<const T*>(view.At(index)), distinct, tile + done);
    } else if (storage == Storage::kBool) {
      std::copy_n(reinterpret_cast<const bool*>(view.At(index)), distinct, tile + done);
    } else if constexpr (sizeof(T) == 4) {
      Widen(storage, view.At(index), distinct, tile + done, instruction_set_);
    }
    std::fill(tile + done + distinct, tile + done + size, T{tile[done]});
  });
}

template <class T>
void Interpreter<T>::Write(int access, const View& view, int64_t first, int64_t count,
                           const T* tile) const {
  const Storage storage = ArrayOf(access).storage;
  if (storage == Storage::kWide) {
    std::copy_n(tile, count, reinterpret_cast<T*>(view.At(first)));
  } else if (storage == Storage::kBool) {
    std::copy_n(tile, count, reinterpret_cast<bool*>(view.At(first)));
  } else if constexpr (sizeof(T) == 4) {
    Narrow(storage, tile, count, view.At(first), instruction_set_);
  }
}

template <class T>
void Interpreter<T>::Accumulate(int access, const View& view, int64_t first, int64_t count,
                                const T* tile) const {
  const Broadcast& broadcast = pass_.accesses[access].broadcast;
  const Reduction reduction = pass_.accesses[access].reduction;
  if (broadcast.HasShortRows()) {
    const auto accumulate = [&](auto combine) {
      T* const totals = reinterpret_cast<T*>(view.data);
      broadcast.ForEachElement(
          first, count, [=, skipped = view.first](int64_t index, int64_t done) {
            totals[index - skipped] = combine(totals[index - skipped], tile[done]);
          });
    };
    if (reduction == Reduction::kSum) return accumulate([](T x, T y) { return x + y; });
    if (reduction == Reduction::kMax)
      return accumulate([](T x, T y) { return Combine(Reduction::kMax, x, y); });
    return accumulate([](T x, T y) { return Combine(Reduction::kMin, x, y); });
  }
  const Operation<T>& operation = operations_[OperationOf(reduction)];
  broadcast.ForEachRun(first, count, [&](int64_t index, int64_t done, int64_t size) {
    T* const totals = reinterpret_cast<T*>(view.At(index));
    if (broadcast.moves()) {
      const T* const operands[] = {totals, tile + done};
      operation.evaluate(operands, totals, size, nullptr);
    } else {
      *totals = Combine(reduction, *totals, Reduce(reduction, tile + done, size, instruction_set_));
    }
  });
}

template class Interpreter<float>;
template class Interpreter<double>;

}  // namespace tf_plugin
