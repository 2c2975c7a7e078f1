// Horner's rule on vectors.
#if defined(TF_PLUGIN_CC_CORE_SIMD_POLYNOMIAL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_SIMD_POLYNOMIAL_INL_H_
#undef TF_PLUGIN_CC_CORE_SIMD_POLYNOMIAL_INL_H_
#else
#define TF_PLUGIN_CC_CORE_SIMD_POLYNOMIAL_INL_H_
#endif

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// c0 + x * (c1 + x * (...))
template <class D, class... Rest>
HWY_INLINE hn::Vec<D> Polynomial(D d, [[maybe_unused]] hn::Vec<D> x, hn::TFromD<D> c0,
                                 Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return hn::Set(d, c0);
  } else {
    return hn::MulAdd(Polynomial(d, x, rest...), x, hn::Set(d, c0));
  }
}

// The polynomial whose coefficients are Coefficient::Of(k), for k from kFirst to kLast.
template <class Coefficient, int kFirst, int kLast, class D, class... Later>
HWY_INLINE hn::Vec<D> Series(D d, hn::Vec<D> x, Later... later) {
  constexpr hn::TFromD<D> kValue = Coefficient::Of(kLast);
  if constexpr (kFirst == kLast) {
    return Polynomial(d, x, kValue, later...);
  } else {
    return Series<Coefficient, kFirst, kLast - 1>(d, x, kValue, later...);
  }
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
