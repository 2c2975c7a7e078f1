// Rounds to the nearest 16-bit float, with ties to even, and keeps the result in the wide type.
#if defined(TF_PLUGIN_CC_CORE_SIMD_ROUNDING_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_SIMD_ROUNDING_INL_H_
#undef TF_PLUGIN_CC_CORE_SIMD_ROUNDING_INL_H_
#else
#define TF_PLUGIN_CC_CORE_SIMD_ROUNDING_INL_H_
#endif

#include <limits>

#include "cc/core/simd/exponential-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {

template <class D>
HWY_INLINE hn::Vec<D> RoundToBfloat16(D d, hn::Vec<D> x) {
  const hn::RebindToUnsigned<D> du;
  constexpr int kDropped = std::numeric_limits<hn::TFromD<D>>::digits - 8;
  const auto bits = hn::BitCast(du, x);
  const auto odd = hn::And(hn::ShiftRight<kDropped>(bits), hn::Set(du, 1));
  const auto raised = hn::Add(hn::Add(bits, hn::Set(du, (1ULL << (kDropped - 1)) - 1)), odd);
  const auto rounded =
      hn::BitCast(d, hn::And(raised, hn::Set(du, ~hn::TFromD<decltype(du)>{0} << kDropped)));
  return hn::IfThenElse(hn::IsNaN(x), hn::NaN(d), rounded);
}

template <class D>
HWY_INLINE hn::Vec<D> RoundToFloat16(D d, hn::Vec<D> x) {
  // Adding a large power of two rounds away the bits that float16 lacks.
  const auto size = hn::Abs(x);
  const auto scale =
      AtMost(AtLeast(hn::And(size, hn::Inf(d)), hn::Set(d, 0x1p-14)), hn::Set(d, 0x1p16));
  const auto large = hn::Mul(scale, hn::Set(d, ByType<D>(0x1p13f, 0x1p42)));
  const auto rounded = hn::Sub(hn::Add(size, large), large);
  return hn::CopySign(hn::IfThenElse(hn::Gt(rounded, hn::Set(d, 65504)), hn::Inf(d), rounded), x);
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
