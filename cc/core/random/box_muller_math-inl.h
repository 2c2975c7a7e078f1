// The float32 logarithm, sine and cosine that turn random bits into normal numbers.
#if defined(TF_PLUGIN_CC_CORE_RANDOM_BOX_MULLER_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_RANDOM_BOX_MULLER_MATH_INL_H_
#undef TF_PLUGIN_CC_CORE_RANDOM_BOX_MULLER_MATH_INL_H_
#else
#define TF_PLUGIN_CC_CORE_RANDOM_BOX_MULLER_MATH_INL_H_
#endif

#include <cstdint>

#include "cc/core/random/noise_constants.h"
#include "cc/core/simd/polynomial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// The natural logarithm of a positive, normal, finite x. Relative error below 3e-7.
template <class D>
HWY_INLINE hn::Vec<D> LogOfPositive(D d, hn::Vec<D> x) {
  const hn::RebindToSigned<D> di;
  // x = 2^exponent * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
  const auto bits = hn::BitCast(di, x);
  const auto exponent = hn::ShiftRight<23>(hn::Sub(bits, hn::Set(di, kBitsOfRootHalf)));
  const auto mantissa = hn::BitCast(d, hn::Sub(bits, hn::ShiftLeft<23>(exponent)));
  const auto f = hn::Sub(mantissa, hn::Set(d, 1.0f));
  const auto ratio = Series<LogFit, 0, LogFit::kDegree>(d, f);
  return hn::MulAdd(hn::ConvertTo(d, exponent), hn::Set(d, kLogOfTwo), hn::Mul(f, ratio));
}

// Sine and cosine of 2 pi * turn / 2^32, for any turn. Absolute error below 3e-7.
template <class D>
HWY_INLINE void SinCosOfTurn(D d, hn::Vec<hn::RebindToSigned<D>> turn, hn::Vec<D>& sine,
                             hn::Vec<D>& cosine) {
  // Dropping the top bit moves the angle into [-pi/2, pi/2) by half a turn or none.
  const auto doubled = hn::Add(turn, turn);
  const auto sign = hn::And(hn::BitCast(d, hn::Xor(turn, doubled)), hn::SignBit(d));
  const auto x = hn::Mul(hn::ConvertTo(d, doubled), hn::Set(d, 0x1p-31f));
  const auto square = hn::Mul(x, x);
  sine = hn::Mul(hn::Xor(x, sign), Series<SineFit, 0, SineFit::kDegree>(d, square));
  cosine = hn::Xor(sign, Series<CosineFit, 0, CosineFit::kDegree>(d, square));
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
