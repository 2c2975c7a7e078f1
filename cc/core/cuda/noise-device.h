// The noise stream, four elements at a time. Each operation is that of cc/core/random/noise-inl.h,
// so the bits are those of a CPU with fused multiply-add.
#ifndef TF_PLUGIN_CC_CORE_CUDA_NOISE_DEVICE_H_
#define TF_PLUGIN_CC_CORE_CUDA_NOISE_DEVICE_H_

#include <cmath>
#include <cstdint>

#include "cc/core/random/noise_constants.h"
#include "cc/core/runtime/inline.h"

namespace tf_plugin::cuda {

template <class Fit, int kFirst = 0>
TF_PLUGIN_INLINE float Evaluate(float x) {
  constexpr float kCoefficient = Fit::Of(kFirst);
  if constexpr (kFirst == Fit::kDegree) {
    return kCoefficient;
  } else {
    return std::fma(Evaluate<Fit, kFirst + 1>(x), x, kCoefficient);
  }
}

TF_PLUGIN_INLINE float Radius(uint32_t bits) {
  const uint32_t uniform =
      __float_as_uint(std::fma(static_cast<float>(bits >> 1), 0x1p-31f, 0x1p-32f));
  // The uniform number is 2^exponent * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
  const int32_t exponent = (static_cast<int32_t>(uniform) - kBitsOfRootHalf) >> 23;
  const float f = __uint_as_float(uniform - (static_cast<uint32_t>(exponent) << 23)) - 1;
  return std::sqrt(-2 * std::fma(static_cast<float>(exponent), kLogOfTwo, f * Evaluate<LogFit>(f)));
}

TF_PLUGIN_INLINE void BoxMuller(uint32_t radius_bits, uint32_t turn, float* pair) {
  // Dropping the top bit moves the angle into [-pi/2, pi/2) by half a turn or none.
  const uint32_t doubled = 2 * turn, sign = (turn ^ doubled) & 0x80000000u;
  const float x = static_cast<float>(static_cast<int32_t>(doubled)) * 0x1p-31f;
  const float radius = __uint_as_float(__float_as_uint(Radius(radius_bits)) ^ sign);
  pair[0] = radius * Evaluate<CosineFit>(x * x);
  pair[1] = radius * (x * Evaluate<SineFit>(x * x));
}

// Writes the noise of a variable's elements from 4 * quad to 4 * quad + 3.
TF_PLUGIN_INLINE void DrawFour(uint64_t seed, uint64_t step, uint64_t variable, uint64_t quad,
                               float (&noise)[4]) {
  const uint64_t counter = (variable << kNoiseBlockBits) + quad;
  uint32_t x0 = counter, x1 = counter >> 32, x2 = step, x3 = step >> 32;
  uint32_t key0 = seed, key1 = seed >> 32;
#pragma unroll
  for (uint32_t round = 0; round < kPhiloxRounds; ++round) {
    const uint64_t product0 = uint64_t{x0} * kPhiloxMultiplier0;
    const uint64_t product1 = uint64_t{x2} * kPhiloxMultiplier1;
    x0 = x1 ^ key0 ^ static_cast<uint32_t>(product1 >> 32);
    x2 = x3 ^ key1 ^ static_cast<uint32_t>(product0 >> 32);
    x1 = product1;
    x3 = product0;
    key0 += kPhiloxKeyStep0;
    key1 += kPhiloxKeyStep1;
  }
  BoxMuller(x0, x1, noise);
  BoxMuller(x2, x3, noise + 2);
}

}  // namespace tf_plugin::cuda

#endif  // TF_PLUGIN_CC_CORE_CUDA_NOISE_DEVICE_H_
