// Holds the vector maths to the error bounds that it states.
#include <cmath>
#include <cstdint>

#include "cc/core/simd/targets.h"
#include "tests/cc/check.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tests/cc/math_test.cc"
#include "hwy/foreach_target.h"

#include "cc/core/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {

void KeepsItsErrorBounds() {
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
