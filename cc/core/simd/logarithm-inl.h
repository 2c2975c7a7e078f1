// Logarithms in float32 and float64. Bounds and special values are as for exponential-inl.h.
#if defined(TF_PLUGIN_CC_CORE_SIMD_LOGARITHM_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_SIMD_LOGARITHM_INL_H_
#undef TF_PLUGIN_CC_CORE_SIMD_LOGARITHM_INL_H_
#else
#define TF_PLUGIN_CC_CORE_SIMD_LOGARITHM_INL_H_
#endif

#include <limits>

#include "cc/core/simd/exponential-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

struct InverseOdd {
  static constexpr double Of(int k) { return 1.0 / (2 * k + 1); }
};

// Splits a positive x into 2^exponent * (1 + result), with 1 + result between sqrt(1/2) and
// sqrt(2).
template <class D>
HWY_INLINE hn::Vec<D> SplitLog(D d, hn::Vec<D> x, hn::Vec<D>& exponent) {
  using Limits = std::numeric_limits<hn::TFromD<D>>;
  const hn::RebindToUnsigned<D> du;
  constexpr int kFractionBits = Limits::digits - 1;
  const auto one = hn::Set(d, 1), low = hn::Set(d, 0.70710678118654752);
  const auto tiny = hn::Lt(x, hn::Set(d, Limits::min()));
  const auto normal = hn::IfThenElse(tiny, hn::Mul(x, hn::Set(d, 0x1p60)), x);

  const auto shifted =
      hn::Add(hn::BitCast(du, normal), hn::Sub(hn::BitCast(du, one), hn::BitCast(du, low)));
  const auto biased = hn::ShiftRight<kFractionBits>(shifted);
  const auto fraction = hn::Sub(shifted, hn::ShiftLeft<kFractionBits>(biased));
  const auto bias = hn::Add(hn::Add(Rounder(d), hn::Set(d, Limits::max_exponent - 1)),
                            hn::IfThenElseZero(tiny, hn::Set(d, 60)));
  exponent = hn::Sub(hn::BitCast(d, hn::Add(biased, hn::BitCast(du, Rounder(d)))), bias);
  return hn::Sub(hn::BitCast(d, hn::Add(fraction, hn::BitCast(du, low))), one);
}

// Returns `result`, or the logarithm's special value where x is not positive and finite.
template <class D>
HWY_INLINE hn::Vec<D> WithLogsOfSpecials(D d, hn::Vec<D> x, hn::Vec<D> result) {
  const auto outside = hn::IfThenElse(hn::Eq(x, hn::Zero(d)), hn::Neg(hn::Inf(d)), hn::NaN(d));
  const auto inside = hn::IfThenElse(hn::Eq(x, hn::Inf(d)), x, result);
  return hn::IfThenElse(hn::Gt(x, hn::Zero(d)), inside, outside);
}

// The error is at most 2 units in the last place.
template <class D>
HWY_INLINE hn::Vec<D> Log(D d, hn::Vec<D> x) {
  hn::Vec<D> exponent;
  const auto f = SplitLog(d, x, exponent);
  // log(1 + f) = 2 atanh(s), and 2 s = f - s f.
  const auto s = hn::Div(f, hn::Add(f, hn::Set(d, 2))), square = hn::Mul(s, s);
  constexpr int kTerms = sizeof(hn::TFromD<D>) == 4 ? 4 : 10;
  const auto rest =
      hn::NegMulAdd(hn::Add(square, square), Series<InverseOdd, 1, kTerms>(d, square), f);
  const auto small = hn::NegMulAdd(s, rest, hn::Mul(exponent, hn::Set(d, kLog2Low<D>)));
  return WithLogsOfSpecials(d, x,
                            hn::MulAdd(exponent, hn::Set(d, kLog2High<D>), hn::Add(small, f)));
}

// The error is at most 3 units in the last place.
template <class D>
HWY_INLINE hn::Vec<D> Log1p(D d, hn::Vec<D> x) {
  const auto one = hn::Set(d, 1), sum = hn::Add(x, one), rounded = Log(d, sum);
  const auto lost = hn::Div(hn::Sub(x, hn::Sub(sum, one)), sum);
  return hn::CopySign(hn::Add(rounded, hn::IfThenElseZero(hn::IsFinite(rounded), lost)), x);
}

// Log1p for x from 0 to 1, where it needs no exponent and has no special values but NaN.
template <class D>
HWY_INLINE hn::Vec<D> Log1pOfFraction(D d, hn::Vec<D> x) {
  const auto s = hn::Div(x, hn::Add(x, hn::Set(d, 2))), square = hn::Mul(s, s);
  constexpr int kTerms = sizeof(hn::TFromD<D>) == 4 ? 6 : 16;
  const auto series = Series<InverseOdd, 1, kTerms>(d, square);
  return hn::NegMulAdd(s, hn::NegMulAdd(hn::Add(square, square), series, x), x);
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
