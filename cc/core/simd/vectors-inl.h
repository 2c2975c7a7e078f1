// Loops over arrays of any length, whose last elements go through the same code as the rest.
#if defined(TF_PLUGIN_CC_CORE_SIMD_VECTORS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_SIMD_VECTORS_INL_H_
#undef TF_PLUGIN_CC_CORE_SIMD_VECTORS_INL_H_
#else
#define TF_PLUGIN_CC_CORE_SIMD_VECTORS_INL_H_
#endif

#include <cstdint>

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Reads and writes one vector's worth of any array, from element `at`.
template <class T>
struct WholeVector {
  using D = hn::ScalableTag<T>;
  HWY_INLINE hn::Vec<D> Load(const T* array) const { return hn::LoadU(D(), array + at); }
  HWY_INLINE void Store(hn::Vec<D> value, T* array) const { hn::StoreU(value, D(), array + at); }
  int64_t at;
};

template <class T>
struct PartialVector {
  using D = hn::ScalableTag<T>;
  HWY_INLINE hn::Vec<D> Load(const T* array) const { return hn::LoadN(D(), array + at, count); }
  HWY_INLINE void Store(hn::Vec<D> value, T* array) const {
    hn::StoreN(value, D(), array + at, count);
  }
  int64_t at, count;
};

template <class T>
constexpr int64_t kLanesOf = hn::MaxLanes(hn::ScalableTag<T>());

// Calls `body(vector)` for vectors that cover [0, size). A lambda needs HWY_ATTR.
template <class T, class Body>
HWY_INLINE void ForEachVector(int64_t size, const Body& body) {
  int64_t at = 0;
  for (; at + kLanesOf<T> <= size; at += kLanesOf<T>) body(WholeVector<T>{at});
  if (at < size) body(PartialVector<T>{at, size - at});
}

template <class T>
HWY_INLINE void Prefetch(const T* array, int64_t size) {
  for (int64_t at = 0; at < size; at += 64 / sizeof(T)) __builtin_prefetch(array + at);
}

template <class T>
void AddTo(T* sum, const T* term, int64_t size) {
  ForEachVector<T>(size,
                   [&](auto v) HWY_ATTR { v.Store(hn::Add(v.Load(sum), v.Load(term)), sum); });
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
