// The sine, cosine and arctangent. Bounds and special values are as for exponential-inl.h.
#if defined(TF_PLUGIN_CC_CORE_SIMD_TRIGONOMETRY_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_SIMD_TRIGONOMETRY_INL_H_
#undef TF_PLUGIN_CC_CORE_SIMD_TRIGONOMETRY_INL_H_
#else
#define TF_PLUGIN_CC_CORE_SIMD_TRIGONOMETRY_INL_H_
#endif

#include <cmath>

#include "cc/core/simd/exponential-inl.h"
#include "cc/core/simd/rare-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {

// pi / 2 in parts. All but the last are short, so their products with a count of turns are exact.
constexpr double kQuarterTurnForFloat[] = {0x1.92p+0, 0x1.fb8p-12, -0x1.5ep-23, 0x1.0b8p-34,
                                           -0x1.cf72cep-45};
constexpr double kQuarterTurnForDouble[] = {0x1.921fb544p+0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69,
                                            0x1.b839a252049c1p-104};

template <int kParity>
struct SineTaylor {
  static constexpr double Of(int k) {
    return (k % 2 ? -1 : 1) * InverseFactorial::Of(2 * k + kParity);
  }
};

template <bool kCosine, class T>
T ExactSine(T x, T) {
  return kCosine ? std::cos(x) : std::sin(x);
}

// The sine or the cosine. The error is at most 4 units in the last place.
template <bool kCosine, class D>
HWY_INLINE hn::Vec<D> Sine(D d, hn::Vec<D> x) {
  using T = hn::TFromD<D>;
  const hn::RebindToUnsigned<D> du;
  const auto size = hn::Abs(x);
  const auto rounded = hn::MulAdd(size, hn::Set(d, 0.63661977236758134), Rounder(d));
  const auto quarters = hn::Sub(rounded, Rounder(d));
  auto r = size;
  for (int part = 0; part < (sizeof(T) == 4 ? 5 : 4); ++part) {
    const T length = sizeof(T) == 4 ? kQuarterTurnForFloat[part] : kQuarterTurnForDouble[part];
    r = hn::NegMulAdd(quarters, hn::Set(d, length), r);
  }

  constexpr int kTerms = sizeof(T) == 4 ? 4 : 8, kTopBit = sizeof(T) * 8 - 1;
  const auto square = hn::Mul(r, r);
  const auto sine = hn::MulAdd(Series<SineTaylor<1>, 1, kTerms>(d, square), hn::Mul(square, r), r);
  const auto cosine = Series<SineTaylor<0>, 0, kTerms + 1>(d, square);
  // The count's lowest bit picks the function, and the next one the sign.
  const auto count = hn::Add(hn::BitCast(du, rounded), hn::Set(du, kCosine));
  const auto picked =
      hn::IfNegativeThenElse(hn::BitCast(d, hn::ShiftLeft<kTopBit>(count)), cosine, sine);
  auto sign = hn::BitCast(d, hn::ShiftLeft<kTopBit - 1>(count));
  if (!kCosine) sign = hn::Xor(sign, x);
  const auto large = hn::Gt(size, hn::Set(d, ByType<D>(25'000, 3'000'000)));
  return ExceptWhere(d, large, hn::Xor(picked, hn::And(sign, hn::SignBit(d))),
                     [&]() HWY_ATTR { return LaneByLane(d, ExactSine<kCosine, T>, x, x); });
}

struct ArctangentTaylor {
  static constexpr double Of(int k) { return (k % 2 ? -1.0 : 1.0) / (2 * k + 1); }
};

// The error is at most 4 units in the last place.
template <class D>
HWY_INLINE hn::Vec<D> Atan(D d, hn::Vec<D> x) {
  // The angle is taken from the nearest of 0, pi / 4 and pi / 2.
  const auto size = hn::Abs(x), one = hn::Set(d, 1);
  const auto middle = hn::Gt(size, hn::Set(d, 0.41421356237309505));
  const auto steep = hn::Gt(size, hn::Set(d, 2.4142135623730950));
  const auto t =
      hn::Div(hn::IfThenElse(steep, hn::Neg(one), hn::IfThenElse(middle, hn::Sub(size, one), size)),
              hn::IfThenElse(steep, size, hn::IfThenElse(middle, hn::Add(size, one), one)));
  const auto from = hn::IfThenElse(steep, hn::Set(d, 1.5707963267948966),
                                   hn::IfThenElseZero(middle, hn::Set(d, 0.78539816339744831)));
  constexpr int kTerms = sizeof(hn::TFromD<D>) == 4 ? 8 : 20;
  const auto square = hn::Mul(t, t);
  const auto angle =
      hn::MulAdd(Series<ArctangentTaylor, 1, kTerms>(d, square), hn::Mul(square, t), t);
  return hn::CopySign(hn::Add(from, angle), x);
}

// The angle of the point (x, y). The error is at most 5 units in the last place.
template <class D>
HWY_INLINE hn::Vec<D> Atan2(D d, hn::Vec<D> y, hn::Vec<D> x) {
  const auto rise = hn::Abs(y), run = hn::Abs(x);
  // Two zeros, or two infinities, have an angle but no quotient.
  const auto of_equals = hn::IfThenZeroElse(hn::Eq(run, hn::Zero(d)), hn::Set(d, 1));
  const auto acute = Atan(d, hn::IfThenElse(hn::Eq(rise, run), of_equals, hn::Div(rise, run)));
  const auto obtuse = hn::Sub(hn::Set(d, 3.1415926535897932), acute);
  return hn::CopySign(hn::IfNegativeThenElse(x, obtuse, acute), y);
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
