// The error function in float32 and float64. Bounds and special values are as for
// exponential-inl.h.
#if defined(TF_PLUGIN_CC_CORE_SIMD_ERF_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_SIMD_ERF_INL_H_
#undef TF_PLUGIN_CC_CORE_SIMD_ERF_INL_H_
#else
#define TF_PLUGIN_CC_CORE_SIMD_ERF_INL_H_
#endif

#include <cstdint>
#include <iterator>

#include "cc/core/simd/exponential-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

struct ErfTaylor {
  static constexpr double Of(int k) {
    return (k % 2 ? -1 : 1) * 1.1283791670955126 * InverseFactorial::Of(k) / (2 * k + 1);
  }
};

// Chebyshev fits of (1 + 2 x) exp(x^2) erfc(x) in t = (x - 4) / (x + 4), a change of variable due
// to Shepherd and Laframboise (1981), for x from 0 to where erfc underflows.
template <class T>
struct ErfcFit {
  static constexpr double kForFloat[] = {1.23299513,    -0.139621045,  0.0153775138,  0.0680926533,
                                         -0.100994527,  0.0938259612,  -0.0666024213, 0.0364255631,
                                         -0.0159890129, 0.00690645461, 0.000842882018};
  static constexpr double kForDouble[] = {
      1.2329951186255525,     -0.13962111684056287,    0.015379652102620995,
      0.068097054254734685,   -0.10103906603636772,    0.09373283499687269,
      -0.066330365811154464,  0.037167515561483057,    -0.016197734063710445,
      0.0050319697622847362,  -0.00075777330913793326, -0.00019925552619520981,
      0.00015062210715057866, -2.4403165369627111e-5,  -1.1224436722701746e-5,
      5.7180194304286331e-6,  3.0082269716067098e-7,   -8.3554036007080808e-7,
      6.3099318920481245e-8,  1.1579545491817748e-7,   -7.770852409868655e-9,
      -1.3870633436752771e-8, -1.8822551750393532e-9};
  static constexpr int kDegree =
      (sizeof(T) == 4 ? std::size(kForFloat) : std::size(kForDouble)) - 1;
  static constexpr double Of(int k) { return sizeof(T) == 4 ? kForFloat[k] : kForDouble[k]; }
};

template <class D>
HWY_INLINE hn::Vec<D> ErfcOfSize(D d, hn::Vec<D> x) {
  using Fit = ErfcFit<hn::TFromD<D>>;
  const auto size = AtMost(hn::Abs(x), hn::Set(d, ByType<D>(10.5, 27.5))), four = hn::Set(d, 4);
  const auto t = hn::Div(hn::Sub(size, four), hn::Add(size, four));
  const auto scaled =
      hn::Div(Series<Fit, 0, Fit::kDegree>(d, t), hn::MulAdd(size, hn::Set(d, 2), hn::Set(d, 1)));
  // The square of `high` is exact. Rounding x^2 would cost as many last places as x^2 is large.
  const auto grid = hn::Mul(Rounder(d), hn::Set(d, ByType<D>(0x1p-8f, 0x1p-20)));
  const auto high = hn::Sub(hn::Add(size, grid), grid);
  const auto rest = hn::Mul(hn::Sub(high, size), hn::Add(high, size));
  const auto correction = hn::Mul(rest, Series<InverseFactorial, 1, 4>(d, rest));
  return hn::Mul(hn::MulAdd(correction, scaled, scaled), Decay(d, hn::Mul(high, high)));
}

// The error is at most 8 units in the last place.
template <class D>
HWY_INLINE hn::Vec<D> Erfc(D d, hn::Vec<D> x) {
  const auto tail = ErfcOfSize(d, x);
  return hn::IfNegativeThenElse(x, hn::Sub(hn::Set(d, 2), tail), tail);
}

// The error is at most 3 units in the last place.
template <class D>
HWY_INLINE hn::Vec<D> Erf(D d, hn::Vec<D> x) {
  constexpr int kDegree = sizeof(hn::TFromD<D>) == 4 ? 10 : 18;
  const auto one = hn::Set(d, 1);
  const auto near = hn::Mul(x, Series<ErfTaylor, 0, kDegree>(d, hn::Mul(x, x)));
  const auto far = hn::CopySignToAbs(hn::Sub(one, ErfcOfSize(d, x)), x);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), one), near, far);
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
