// The exponential and its relatives, in float32 and float64. Bounds are in units in the last place,
// for results that are normal numbers. NaN, infinities and signed zeros are as in the C library.
#if defined(TF_PLUGIN_CC_CORE_SIMD_EXPONENTIAL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_SIMD_EXPONENTIAL_INL_H_
#undef TF_PLUGIN_CC_CORE_SIMD_EXPONENTIAL_INL_H_
#else
#define TF_PLUGIN_CC_CORE_SIMD_EXPONENTIAL_INL_H_
#endif

#include <cstdint>
#include <limits>

#include "cc/core/simd/polynomial-inl.h"
#include "cc/core/simd/rare-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// The value for a lane type.
template <class D>
constexpr hn::TFromD<D> ByType(float for_float, double for_double) {
  return sizeof(hn::TFromD<D>) == 4 ? for_float : for_double;
}

// Unlike Max and Min, these keep a NaN in `x` on every target.
template <class V>
HWY_INLINE V AtLeast(V x, V low) {
  return HWY_TARGET & HWY_ALL_NEON ? hn::IfThenElse(hn::Lt(x, low), low, x) : hn::Max(low, x);
}

template <class V>
HWY_INLINE V AtMost(V x, V high) {
  return HWY_TARGET & HWY_ALL_NEON ? hn::IfThenElse(hn::Gt(x, high), high, x) : hn::Min(high, x);
}

struct InverseFactorial {
  static constexpr double Of(int k) { return k == 0 ? 1 : Of(k - 1) / k; }
};

// Adding this rounds to a whole number, and leaves that number in the lowest bits.
template <class D>
HWY_INLINE hn::Vec<D> Rounder(D d) {
  return hn::Set(d, ByType<D>(0x1.8p23f, 0x1.8p52));
}

// 2^k, given k + Rounder. It is zero for the k just below the normal numbers.
template <class D>
HWY_INLINE hn::Vec<D> PowerOfTwo(D d, hn::Vec<D> rounded) {
  const hn::RebindToUnsigned<D> du;
  constexpr int kFractionBits = std::numeric_limits<hn::TFromD<D>>::digits - 1;
  return hn::BitCast(d, hn::Add(hn::ShiftLeft<kFractionBits>(hn::BitCast(du, rounded)),
                                hn::BitCast(du, hn::Set(d, 1))));
}

// log(2) in two parts. The first is short, so its products with exponents are exact.
template <class D>
constexpr hn::TFromD<D> kLog2High = ByType<D>(0x1.62e4p-1f, 0x1.62e42feep-1);
template <class D>
constexpr hn::TFromD<D> kLog2Low = ByType<D>(0x1.7f7d1cp-20f, 0x1.a39ef35793c76p-33);

// Splits e^x into 2^k * (1 + result), and sets `rounded` to k + Rounder.
template <class D>
HWY_INLINE hn::Vec<D> SplitExp(D d, hn::Vec<D> x, hn::Vec<D>& rounded) {
  rounded = hn::MulAdd(x, hn::Set(d, 1.4426950408889634), Rounder(d));
  const auto k = hn::Sub(rounded, Rounder(d));
  const auto r =
      hn::NegMulAdd(k, hn::Set(d, kLog2Low<D>), hn::NegMulAdd(k, hn::Set(d, kLog2High<D>), x));
  constexpr int kDegree = sizeof(hn::TFromD<D>) == 4 ? 7 : 13;
  return hn::MulAdd(Series<InverseFactorial, 2, kDegree>(d, r), hn::Mul(r, r), r);
}

// e^x / 2^kHalvings. It is finite wherever that quotient is.
template <int kHalvings, class D>
HWY_INLINE hn::Vec<D> ScaledExp(D d, hn::Vec<D> x) {
  x = AtMost(AtLeast(x, hn::Set(d, ByType<D>(-105, -746))), hn::Set(d, ByType<D>(90, 711)));
  hn::Vec<D> rounded;
  const auto fraction = SplitExp(d, x, rounded);
  // In two steps, since 2^k itself may be out of range.
  const auto half = hn::MulAdd(x, hn::Set(d, 0.72), Rounder(d));
  const auto first = PowerOfTwo(d, half);
  const auto second =
      PowerOfTwo(d, hn::Add(hn::Sub(rounded, half), hn::Sub(Rounder(d), hn::Set(d, kHalvings))));
  return hn::Mul(hn::MulAdd(fraction, first, first), second);
}

// The error is at most 2 units in the last place.
template <class D>
HWY_INLINE hn::Vec<D> Exp(D d, hn::Vec<D> x) {
  return ScaledExp<0>(d, x);
}

// e^x - 1, for x that is at most 80 in size.
template <class D>
HWY_INLINE hn::Vec<D> Expm1OfModerate(D d, hn::Vec<D> x) {
  hn::Vec<D> rounded;
  const auto fraction = SplitExp(d, x, rounded);
  const auto scale = PowerOfTwo(d, rounded);
  return hn::MulAdd(fraction, scale, hn::Sub(scale, hn::Set(d, 1)));
}

// The error is at most 3 units in the last place.
template <class D>
HWY_INLINE hn::Vec<D> Expm1(D d, hn::Vec<D> x) {
  const auto limit = hn::Set(d, 40);
  const auto result = hn::CopySign(Expm1OfModerate(d, AtLeast(x, hn::Neg(limit))), x);
  return ExceptWhere(d, hn::Gt(x, limit), result, [&]() HWY_ATTR { return Exp(d, x); });
}

// The error is at most 7 units in the last place.
template <class D>
HWY_INLINE hn::Vec<D> Tanh(D d, hn::Vec<D> x) {
  if constexpr (sizeof(hn::TFromD<D>) == 4) {
    // Further out the ratio is above 1, so the result saturates exactly.
    const auto size = AtMost(hn::Abs(x), hn::Set(d, 12)), square = hn::Mul(size, size);
    // A minimax fit of tanh(x) / x up to 8.7.
    const auto above =
        Polynomial(d, square, 1, 0.13403215, 0.00352193859, 2.10437596e-5, 1.39620794e-8);
    const auto below =
        Polynomial(d, square, 1, 0.467365396, 0.025977225, 0.000332875674, 8.02389354e-7);
    const auto ratio = hn::Div(hn::Mul(size, above), below);
    return hn::CopySignToAbs(AtMost(ratio, hn::Set(d, 1)), x);
  } else {
    const auto size = AtMost(hn::Abs(x), hn::Set(d, 20));
    const auto grown = Expm1OfModerate(d, hn::Add(size, size));
    return hn::CopySignToAbs(hn::Div(grown, hn::Add(grown, hn::Set(d, 2))), x);
  }
}

struct InverseOddFactorial {
  static constexpr double Of(int k) { return InverseFactorial::Of(2 * k + 1); }
};

// The error is at most 3 units in the last place.
template <class D>
HWY_INLINE hn::Vec<D> Cosh(D d, hn::Vec<D> x) {
  const auto half = ScaledExp<1>(d, hn::Abs(x));
  return hn::Add(half, hn::Div(hn::Set(d, 0.25), half));
}

// The error is at most 3 units in the last place.
template <class D>
HWY_INLINE hn::Vec<D> Sinh(D d, hn::Vec<D> x) {
  constexpr int kTerms = sizeof(hn::TFromD<D>) == 4 ? 5 : 9;
  const auto size = hn::Abs(x), square = hn::Mul(x, x), half = ScaledExp<1>(d, size);
  const auto far = hn::Sub(half, hn::Div(hn::Set(d, 0.25), half));
  const auto rest = hn::Mul(square, Series<InverseOddFactorial, 1, kTerms>(d, square));
  return hn::CopySign(
      hn::IfThenElse(hn::Lt(size, hn::Set(d, 1)), hn::MulAdd(rest, size, size), far), x);
}

// e^-|x|, with results below the normal numbers perhaps flushed to zero.
template <class D>
HWY_INLINE hn::Vec<D> Decay(D d, hn::Vec<D> x) {
  hn::Vec<D> rounded;
  const auto negative = AtLeast(hn::Or(x, hn::SignBit(d)), hn::Set(d, ByType<D>(-88, -709)));
  const auto fraction = SplitExp(d, negative, rounded);
  // Not fraction * 2^k + 2^k: without FMA, that product would be flushed to zero too soon.
  return hn::Mul(hn::Add(fraction, hn::Set(d, 1)), PowerOfTwo(d, rounded));
}

// The error is at most 4 units in the last place.
template <class D>
HWY_INLINE hn::Vec<D> Sigmoid(D d, hn::Vec<D> x) {
  const auto decay = Decay(d, x), one = hn::Set(d, 1);
  return hn::Div(hn::IfNegativeThenElse(x, decay, one), hn::Add(decay, one));
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
