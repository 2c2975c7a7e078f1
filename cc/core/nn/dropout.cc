#include "cc/core/nn/dropout.h"

#include <array>

#include "cc/core/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/core/nn/dropout.cc"
#include "hwy/foreach_target.h"

#include "cc/core/nn/dropout-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {

namespace {

void Drop(const nn::Dropout& dropout, const float* x, int64_t size, float* y,
          const Workers& workers) {
  nn::ForRanges(size, 2.5, workers, [&](nn::Range range) HWY_ATTR {
    Dropper(dropout).ForEach(range.begin, range.size(),
                             [from = x + range.begin, to = y + range.begin](auto v, auto drop)
                                 HWY_ATTR { v.Store(drop(v.Load(from)), to); });
  });
}

}  // namespace

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_plugin::nn {

// TensorFlow scrambles a seed by one call of Philox with a fixed key.
Dropout::Dropout(int64_t first_seed, int64_t second_seed, float rate, float scale)
    : rate(rate), scale(scale) {
  const auto low = [](uint64_t x) { return static_cast<uint32_t>(x); };
  const auto high = [](uint64_t x) { return static_cast<uint32_t>(x >> 32); };
  std::array<uint32_t, 4> x{low(first_seed), high(first_seed), low(second_seed), high(second_seed)};
  for (uint32_t round = 0; round < kPhiloxRounds; ++round) {
    const uint64_t first = uint64_t{kPhiloxMultiplier0} * x[0];
    const uint64_t second = uint64_t{kPhiloxMultiplier1} * x[2];
    x = {high(second) ^ x[1] ^ (0x3ec8f720u + round * kPhiloxKeyStep0), low(second),
         high(first) ^ x[3] ^ (0x02461e29u + round * kPhiloxKeyStep1), low(first)};
  }
  stream = {x[0] | uint64_t{x[1]} << 32, x[2] | uint64_t{x[3]} << 32, 0};
}

void Drop(const Dropout& dropout, const float* x, int64_t size, float* y, const Machine& machine) {
  TF_PLUGIN_DISPATCH(machine.instruction_set, Drop)(dropout, x, size, y, machine.workers);
}

}  // namespace tf_plugin::nn
#endif
