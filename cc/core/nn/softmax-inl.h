// The passes of a softmax over one row.
#if defined(TF_PLUGIN_CC_CORE_NN_SOFTMAX_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_NN_SOFTMAX_INL_H_
#undef TF_PLUGIN_CC_CORE_NN_SOFTMAX_INL_H_
#else
#define TF_PLUGIN_CC_CORE_NN_SOFTMAX_INL_H_
#endif

#include <cstdint>

#include "cc/core/nn/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// e^x for x that is at most 0, or NaN.
HWY_INLINE Vector ExpOfNegative(Vector x) { return Decay(Floats(), x); }

HWY_INLINE float ExpOfNegative(float x) { return hn::GetLane(ExpOfNegative(hn::Set(Floats(), x))); }

// `value` in the lanes that belong to the array, and `other` in the rest.
HWY_INLINE Vector Inside(WholeVector<float>, Vector value, float) { return value; }
HWY_INLINE Vector Inside(PartialVector<float> v, Vector value, float other) {
  return hn::IfThenElse(hn::FirstN(Floats(), v.count), value, hn::Set(Floats(), other));
}

// It may pass over a NaN, which then reaches the sum of the exponentials.
HWY_INLINE float Largest(const float* row, int64_t size) {
  Vector largest = hn::Set(Floats(), -kInfinity);
  ForEachVector<float>(size, [&](auto v) HWY_ATTR {
    largest = hn::Max(largest, Inside(v, v.Load(row), -kInfinity));
  });
  return hn::ReduceMax(Floats(), largest);
}

// The sum of e^(x - largest). Each term is also written to `terms`, unless that is null.
HWY_INLINE float SumOfExponentials(const float* row, int64_t size, float largest, float* terms) {
  Vector sum = hn::Zero(Floats());
  ForEachVector<float>(size, [&](auto v) HWY_ATTR {
    const Vector term = ExpOfNegative(hn::Sub(v.Load(row), hn::Set(Floats(), largest)));
    if (terms) v.Store(term, terms);
    sum = hn::Add(sum, Inside(v, term, 0));
  });
  return hn::ReduceSum(Floats(), sum);
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
