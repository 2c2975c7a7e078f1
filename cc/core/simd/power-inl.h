// Powers and remainders, which need more precision inside than their type has. Bounds and special
// values are as for exponential-inl.h.
#if defined(TF_PLUGIN_CC_CORE_SIMD_POWER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_SIMD_POWER_INL_H_
#undef TF_PLUGIN_CC_CORE_SIMD_POWER_INL_H_
#else
#define TF_PLUGIN_CC_CORE_SIMD_POWER_INL_H_
#endif

#include <cmath>
#include <limits>

#include "cc/core/simd/logarithm-inl.h"
#include "cc/core/simd/rare-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {

// x * y - product, where `product` is x * y rounded.
template <class D>
HWY_INLINE hn::Vec<D> ProductError(D d, hn::Vec<D> x, hn::Vec<D> y, hn::Vec<D> product) {
  if (HWY_NATIVE_FMA) return hn::MulAdd(x, y, hn::Neg(product));
  // Dekker's method: the products of half-length parts are exact.
  const hn::RebindToUnsigned<D> du;
  constexpr int kDropped = (std::numeric_limits<hn::TFromD<D>>::digits + 1) / 2;
  const auto mask = hn::BitCast(d, hn::ShiftLeft<kDropped>(hn::Set(du, -1)));
  const auto x_high = hn::And(x, mask), x_low = hn::Sub(x, x_high);
  const auto y_high = hn::And(y, mask), y_low = hn::Sub(y, y_high);
  const auto most = hn::MulAdd(x_high, y_low, hn::MulAdd(x_high, y_high, hn::Neg(product)));
  return hn::MulAdd(x_low, y_low, hn::MulAdd(x_low, y_high, most));
}

// Returns large + small rounded, and adds what the rounding lost to `lost`.
template <class V>
HWY_INLINE V AddKeepingError(V large, V small, V& lost) {
  const V sum = hn::Add(large, small);
  lost = hn::Add(lost, hn::Sub(small, hn::Sub(sum, large)));
  return sum;
}

// The logarithm of a positive, finite x, as result + low, with about 10 more bits than Log.
template <class D>
HWY_INLINE hn::Vec<D> LongLog(D d, hn::Vec<D> x, hn::Vec<D>& low) {
  using T = hn::TFromD<D>;
  const auto half = hn::Set(d, 0.5);
  hn::Vec<D> exponent, divisor_low = hn::Zero(d);
  const auto f = SplitLog(d, x, exponent);

  // log(1 + f) = 2 (s + s^3 / 3 + s^5 / 5 + ...), where s = f / (2 + f).
  const auto divisor = AddKeepingError(hn::Set(d, 2), f, divisor_low);
  const auto s = hn::Div(f, divisor), back = hn::Mul(s, divisor);
  const auto left = hn::Sub(hn::Sub(f, back), ProductError(d, s, divisor, back));
  const auto s_low = hn::Mul(hn::NegMulAdd(s, divisor_low, left), hn::NegMulAdd(s, half, half));

  const auto square = hn::Mul(s, s), cube = hn::Mul(square, s);
  const auto square_low = hn::MulAdd(hn::Add(s, s), s_low, ProductError(d, s, s, square));
  const auto cube_low =
      hn::MulAdd(square, s_low, hn::MulAdd(square_low, s, ProductError(d, square, s, cube)));
  constexpr int kTerms = sizeof(T) == 4 ? 6 : 12;
  auto series_low = hn::Set(d, ByType<D>(-0x1.555556p-27f, 0x1.5555555555555p-56));
  const auto series = AddKeepingError(
      hn::Set(d, 1.0 / 3), hn::Mul(square, Series<InverseOdd, 2, kTerms>(d, square)), series_low);
  const auto rest = hn::Mul(cube, series);
  low = hn::MulAdd(cube, series_low,
                   hn::MulAdd(cube_low, series, ProductError(d, cube, series, rest)));

  // These are the halves of the terms.
  low = hn::MulAdd(exponent, hn::Set(d, kLog2Low<D> / 2), hn::Add(low, s_low));
  const auto first = AddKeepingError(hn::Mul(exponent, hn::Set(d, kLog2High<D> / 2)), s, low);
  const auto second = AddKeepingError(first, rest, low), sum = hn::Add(second, low);
  low = hn::Sub(low, hn::Sub(sum, second));
  low = hn::Add(low, low);
  return hn::Add(sum, sum);
}

// The error is at most 4 units in the last place.
template <class D>
HWY_INLINE hn::Vec<D> Pow(D d, hn::Vec<D> x, hn::Vec<D> y) {
  const auto zero = hn::Zero(d), one = hn::Set(d, 1);
  const auto squared = hn::Eq(y, hn::Set(d, 2)), cubed = hn::Eq(y, hn::Set(d, 3));
  const auto plain = hn::Or(hn::Or(squared, cubed), hn::Eq(y, one));
  const auto square = hn::Mul(x, x);
  const auto product =
      hn::IfThenElse(squared, square, hn::IfThenElse(cubed, hn::Mul(square, x), x));
  if (hn::AllTrue(d, plain)) return product;

  hn::Vec<D> log_low;
  const auto size = hn::Abs(x), log = WithLogsOfSpecials(d, size, LongLog(d, size, log_low));
  const auto z = hn::Mul(y, log), z_low = hn::MulAdd(y, log_low, ProductError(d, y, log, z));
  const auto in_range = hn::Lt(hn::Abs(z), hn::Set(d, 1000));
  auto result = hn::Mul(Exp(d, z), hn::Add(one, hn::IfThenElseZero(in_range, z_low)));
  result = hn::IfThenElse(hn::Or(hn::Eq(size, one), hn::Eq(y, zero)), one, result);

  const auto half = hn::Mul(y, hn::Set(d, 0.5));
  const auto whole = hn::Eq(hn::Floor(y), y);
  const auto odd = hn::AndNot(hn::Eq(hn::Floor(half), half), whole);
  const auto undefined = hn::AndNot(whole, hn::And(hn::Lt(x, zero), hn::IsFinite(x)));
  result = hn::IfThenElse(odd, hn::CopySign(result, x), result);
  return hn::IfThenElse(plain, product, hn::IfThenElse(undefined, hn::NaN(d), result));
}

template <class T>
T ExactRemainder(T x, T y) {
  return std::fmod(x, y);
}

// The exact remainder of x / y, moved by one y where it does not have the sign of y.
template <class D>
HWY_INLINE hn::Vec<D> FloorMod(D d, hn::Vec<D> x, hn::Vec<D> y) {
  const auto zero = hn::Zero(d), a = hn::Abs(x), b = hn::Abs(y);
  // The rounded quotient may be one too large, but never too small.
  const auto quotient = hn::Floor(hn::Div(a, b)), back = hn::Mul(quotient, b);
  auto left = hn::Sub(hn::Sub(a, back), ProductError(d, quotient, b, back));
  left = hn::IfThenElse(hn::Lt(left, zero), hn::Add(left, b), left);
  const auto moderate = hn::And(hn::Gt(b, hn::Set(d, 0x1p-60)), hn::Lt(b, hn::Set(d, 0x1p60)));
  const auto usual = hn::And(moderate, hn::Lt(quotient, hn::Set(d, ByType<D>(0x1p22f, 0x1p50))));
  left = ExceptWhere(d, hn::Not(usual), hn::CopySign(left, x),
                     [&]() HWY_ATTR { return LaneByLane(d, ExactRemainder<hn::TFromD<D>>, x, y); });
  const auto opposed = hn::Xor(hn::Lt(y, zero), hn::Lt(left, zero));
  return hn::IfThenElse(hn::AndNot(hn::Eq(left, zero), opposed), hn::Add(left, y), left);
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
