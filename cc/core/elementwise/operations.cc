#include "cc/core/elementwise/operations.h"

#include <cmath>

#include "cc/core/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/core/elementwise/operations.cc"
#include "hwy/foreach_target.h"

#include "cc/core/elementwise/formulas-inl.h"
#include "cc/core/simd/vectors-inl.h"
#include "cc/core/simd/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {

// One copy of the loop's body serves the tail too, which halves the code.
template <int kArity, bool kPrefetches, class T, class Body>
HWY_INLINE void Map(const T* const* operands, T* out, int64_t size, const T* const* ahead,
                    const Body& body) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = kLanesOf<T>;
  const T *x = operands[0], *y = operands[kArity > 1], *z = operands[kArity - 1];
  const T *first_ahead = kPrefetches ? ahead[0] : nullptr,
          *second_ahead = kPrefetches ? ahead[1] : nullptr;
  int64_t whole = size / kLanes * kLanes;
  T tail[4][kLanes];
  for (T* to = out;; to = tail[3]) {
#pragma GCC unroll 2
    for (int64_t i = 0; i < whole; i += kLanes) {
      if constexpr (kPrefetches) {
        __builtin_prefetch(first_ahead + i);
        __builtin_prefetch(second_ahead + i);
      }
      hn::StoreU(body(hn::LoadU(d, x + i), hn::LoadU(d, y + i), hn::LoadU(d, z + i)), d, to + i);
    }
    const int64_t left = size % kLanes;
    if (to != out) hn::StoreN(hn::LoadU(d, to), d, out + size - left, left);
    if (to != out || left == 0) return;
    int index = 0;
    for (const T** operand : {&x, &y, &z}) {
      hn::StoreU(hn::LoadN(d, *operand + whole, left), d, tail[index]);
      *operand = tail[index++];
    }
    whole = kLanes;
  }
}

#define TF_PLUGIN_DEFINE(name, arity, slow, ...)                                                \
  template <class T>                                                                            \
  void Evaluate_##name(const T* const* operands, T* out, int64_t size, const T* const* ahead) { \
    Map<arity, slow>(operands, out, size, ahead, [](auto x, auto y, auto z) HWY_ATTR {          \
      return Formula_##name(hn::ScalableTag<T>(), x, y, z);                                     \
    });                                                                                         \
  }
TF_PLUGIN_OPERATIONS(TF_PLUGIN_DEFINE)

template <class T>
const std::vector<Operation<T>>& Table() {
#define TF_PLUGIN_LIST(name, arity, slow, ...) {#name, arity, slow, Evaluate_##name<T>},
  static const auto* const table =
      new std::vector<Operation<T>>{TF_PLUGIN_OPERATIONS(TF_PLUGIN_LIST)};
  return *table;
}

template <class T>
T ReduceOf(Reduction reduction, const T* values, int64_t size) {
  const hn::ScalableTag<T> d;
  if (reduction == Reduction::kSum) {
    auto sum = hn::Zero(d);
    ForEachVector<T>(size, [&](auto v) HWY_ATTR { sum = hn::Add(sum, v.Load(values)); });
    return hn::ReduceSum(d, sum);
  }
  auto best = hn::Set(d, values[0]);
  for (int64_t at = 0; at < size; at += kLanesOf<T>) {
    const auto next = at + kLanesOf<T> <= size ? hn::LoadU(d, values + at)
                                               : hn::LoadNOr(best, d, values + at, size - at);
    best = reduction == Reduction::kMax ? Formula_maximum(d, best, next, next)
                                        : Formula_minimum(d, best, next, next);
  }
  if (!hn::AllFalse(d, hn::IsNaN(best))) return NAN;
  return reduction == Reduction::kMax ? hn::ReduceMax(d, best) : hn::ReduceMin(d, best);
}

template <class Narrow>
void WidenAll(const void* from, int64_t size, float* to) {
  const hn::ScalableTag<float> d;
  const Narrow* const values = static_cast<const Narrow*>(from);
  int64_t at = 0;
  for (; at + kLanesOf<float> <= size; at += kLanesOf<float>) {
    hn::StoreU(LoadWide(d, values + at), d, to + at);
  }
  if (at < size) hn::StoreN(LoadWideN(d, values + at, size - at), d, to + at, size - at);
}

template <class Narrow>
void NarrowAll(const float* from, int64_t size, void* to) {
  const hn::ScalableTag<float> d;
  Narrow* const values = static_cast<Narrow*>(to);
  int64_t at = 0;
  for (; at + kLanesOf<float> <= size; at += kLanesOf<float>) {
    StoreNarrow(hn::LoadU(d, from + at), d, values + at);
  }
  if (at < size) StoreNarrowN(hn::LoadN(d, from + at, size - at), d, values + at, size - at);
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_plugin {

template <class T>
const std::vector<Operation<T>>& Operations(InstructionSet instruction_set) {
  return TF_PLUGIN_DISPATCH(instruction_set, Table<T>)();
}

int FindOperation(std::string_view name) {
  const auto& table = HWY_STATIC_DISPATCH(Table<float>)();
  for (size_t i = 0; i < table.size(); ++i) {
    if (table[i].name == name) return static_cast<int>(i);
  }
  return -1;
}

template <class T>
T Reduce(Reduction reduction, const T* values, int64_t size, InstructionSet instruction_set) {
  return TF_PLUGIN_DISPATCH(instruction_set, ReduceOf<T>)(reduction, values, size);
}

int OperationOf(Reduction reduction) {
  static const int kIndices[] = {FindOperation("add"), FindOperation("maximum"),
                                 FindOperation("minimum")};
  return kIndices[static_cast<int>(reduction)];
}

void Widen(Storage storage, const void* from, int64_t size, float* to, InstructionSet set) {
  (storage == Storage::kFloat16
       ? TF_PLUGIN_DISPATCH(set, WidenAll<hwy::float16_t>)
       : TF_PLUGIN_DISPATCH(set, WidenAll<hwy::bfloat16_t>))(from, size, to);
}

void Narrow(Storage storage, const float* from, int64_t size, void* to, InstructionSet set) {
  (storage == Storage::kFloat16
       ? TF_PLUGIN_DISPATCH(set, NarrowAll<hwy::float16_t>)
       : TF_PLUGIN_DISPATCH(set, NarrowAll<hwy::bfloat16_t>))(from, size, to);
}

template const std::vector<Operation<float>>& Operations(InstructionSet);
template const std::vector<Operation<double>>& Operations(InstructionSet);
template float Reduce(Reduction, const float*, int64_t, InstructionSet);
template double Reduce(Reduction, const double*, int64_t, InstructionSet);

}  // namespace tf_plugin
#endif
