// Holds the vector maths to the error bounds that it states.
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>

#include "cc/core/simd/targets.h"
#include "tests/cc/check.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tests/cc/math_test.cc"
#include "hwy/foreach_target.h"

#include "cc/core/random/box_muller_math-inl.h"
#include "cc/core/simd/erf-inl.h"
#include "cc/core/simd/logarithm-inl.h"
#include "cc/core/simd/trigonometry-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {

template <class T, class Ours, class Exact>
void CheckLastPlaces(const char* name, double bound, Ours ours, Exact exact) {
  using Limits = std::numeric_limits<T>;
  const hn::ScalableTag<T> d;
  std::mt19937 random(0);
  const double widest = std::log(Limits::max());
  std::uniform_real_distribution<double> usual(-8, 7), any(-widest, widest);
  for (int i = 0; i < 100'000; ++i) {
    const T x = (i & 1 ? -1 : 1) * std::exp((i & 6 ? usual : any)(random));
    const long double expected = exact(static_cast<long double>(x));
    if (!(std::abs(expected) >= 2 * Limits::min() && std::abs(expected) <= Limits::max())) continue;
    const long double place = std::ldexp(1.0L, std::ilogb(expected) + 1 - Limits::digits);
    const double error = std::abs(hn::GetLane(ours(d, hn::Set(d, x))) - expected) / place;
    if (!(error <= bound)) std::fprintf(stderr, "%s(%.17g) is off by %g\n", name, double{x}, error);
    CHECK(error <= bound);
  }
  CHECK(std::isnan(hn::GetLane(ours(d, hn::NaN(d)))));
}

template <class T>
void CheckLastPlaces() {
#define CHECK_FUNCTION(name, bound, exact)                              \
  CheckLastPlaces<T>(                                                   \
      #name, bound, [](auto d, auto x) HWY_ATTR { return name(d, x); }, \
      [](long double x) { return exact; })
  CHECK_FUNCTION(Exp, 2, std::exp(x));
  CHECK_FUNCTION(Expm1, 3, std::expm1(x));
  CHECK_FUNCTION(Log, 2, std::log(x));
  CHECK_FUNCTION(Log1p, 3, std::log1p(x));
  CHECK_FUNCTION(Tanh, 7, std::tanh(x));
  CHECK_FUNCTION(Sigmoid, 4, 1 / (1 + std::exp(-x)));
  CHECK_FUNCTION(Sine<false>, 4, std::sin(x));
  CHECK_FUNCTION(Sine<true>, 4, std::cos(x));
  CHECK_FUNCTION(Atan, 4, std::atan(x));
  CHECK_FUNCTION(Sinh, 3, std::sinh(x));
  CHECK_FUNCTION(Cosh, 3, std::cosh(x));
  CHECK_FUNCTION(Erf, 3, std::erf(x));
  CHECK_FUNCTION(Erfc, 8, std::erfc(x));
}

void KeepsItsErrorBounds() {
  CheckLastPlaces<float>();
  CheckLastPlaces<double>();
  const hn::ScalableTag<float> d;
  const hn::RebindToSigned<decltype(d)> di;
  for (uint32_t bits = 0x00800000; bits < 0x7F800000; bits += 1009) {
    const float x = hwy::BitCastScalar<float>(bits);
    const double expected = std::log(double{x});
    CHECK(std::abs(hn::GetLane(LogOfPositive(d, hn::Set(d, x))) - expected) <=
          3e-7 * std::abs(expected));
  }
  CHECK(hn::GetLane(LogOfPositive(d, hn::Set(d, 1.0f))) == 0);
  for (int64_t turn = INT32_MIN; turn <= INT32_MAX; turn += 4099) {
    hn::Vec<decltype(d)> sine, cosine;
    SinCosOfTurn(d, hn::Set(di, turn), sine, cosine);
    CHECK(std::abs(hn::GetLane(sine) - std::sin(turn * M_PI * 0x1p-31)) <= 3e-7);
    CHECK(std::abs(hn::GetLane(cosine) - std::cos(turn * M_PI * 0x1p-31)) <= 3e-7);
  }
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
int main() {
  using namespace tf_plugin;
  OnEveryInstructionSet([](InstructionSet set) { TF_PLUGIN_DISPATCH(set, KeepsItsErrorBounds)(); });
}
#endif
