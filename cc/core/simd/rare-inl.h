// Treats the few lanes that a formula cannot take, at no cost to vectors that have none.
#if defined(TF_PLUGIN_CC_CORE_SIMD_RARE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_SIMD_RARE_INL_H_
#undef TF_PLUGIN_CC_CORE_SIMD_RARE_INL_H_
#else
#define TF_PLUGIN_CC_CORE_SIMD_RARE_INL_H_
#endif

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Returns `usual`, with what `other()` gives in the lanes that are `rare`.
template <class D, class Other>
HWY_INLINE hn::Vec<D> ExceptWhere(D d, hn::Mask<D> rare, hn::Vec<D> usual, const Other& other) {
  return HWY_LIKELY(hn::AllFalse(d, rare)) ? usual : hn::IfThenElse(rare, other(), usual);
}

template <class D, class T = hn::TFromD<D>>
HWY_INLINE hn::Vec<D> LaneByLane(D d, T (*function)(T, T), hn::Vec<D> x, hn::Vec<D> y) {
  T first[hn::MaxLanes(D())], second[hn::MaxLanes(D())];
  hn::StoreU(x, d, first);
  hn::StoreU(y, d, second);
  for (size_t i = 0; i < hn::Lanes(d); ++i) first[i] = function(first[i], second[i]);
  return hn::LoadU(d, first);
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
