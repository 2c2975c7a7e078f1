// Philox4x32-10 (Salmon et al. 2011) and the Box-Muller transform, on vectors.
#if defined(TF_PLUGIN_CC_CORE_RANDOM_NOISE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_RANDOM_NOISE_INL_H_
#undef TF_PLUGIN_CC_CORE_RANDOM_NOISE_INL_H_
#else
#define TF_PLUGIN_CC_CORE_RANDOM_NOISE_INL_H_
#endif

#include <cstdint>

#include "cc/core/random/box_muller_math-inl.h"
#include "cc/core/random/noise.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Makes one stream's noise a block at a time. A block is small enough to stay in L1.
class NoiseGenerator {
 public:
  static constexpr int64_t kBlock = 384;

  explicit NoiseGenerator(const NoiseStream& stream) : stream_(stream) {
    for (uint32_t round = 0; round < kPhiloxRounds; ++round) {
      const uint32_t low = static_cast<uint32_t>(stream.seed) + round * kPhiloxKeyStep0;
      const uint32_t high = static_cast<uint32_t>(stream.seed >> 32) + round * kPhiloxKeyStep1;
      hn::Store(hn::Set(Words(), low), Words(), keys_[round][0]);
      hn::Store(hn::Set(Words(), high), Words(), keys_[round][1]);
    }
  }

  // The noise of elements [first, first + count), with count at most kBlock. It lasts until the
  // next call, and a whole vector can be read at any of its elements.
  HWY_INLINE const float* Generate(int64_t first, int64_t count) {
    const int64_t skipped = first % 4;
    const int64_t pairs = (skipped + count + 1) / 2;
    const uint64_t counter = (stream_.variable << kNoiseBlockBits) + first / 4;
    for (int64_t pair = 0; pair < pairs; pair += kInterleave * kLanes) {
      DrawBits(counter + pair / 2, radius_bits_ + pair, angle_bits_ + pair);
    }
    for (int64_t pair = 0; pair < pairs; pair += kLanes) {
      SquareRadii(radius_bits_ + pair, squared_radii_ + pair);
    }
    for (int64_t pair = 0; pair < pairs; pair += kLanes) {
      Turn(squared_radii_ + pair, angle_bits_ + pair, noise_ + 2 * pair);
    }
    return noise_ + skipped;
  }

  // The same for numbers in [0, 1), one from each word, as TensorFlow makes them from Philox.
  HWY_INLINE const float* Uniform(int64_t first, int64_t count) {
    const Words du;
    const hn::RebindToFloat<Words> d;
    const int64_t skipped = first % 4, pairs = (skipped + count + 1) / 2;
    const uint64_t counter = (stream_.variable << kNoiseBlockBits) + first / 4;
    for (int64_t pair = 0; pair < pairs; pair += kInterleave * kLanes) {
      DrawBits(counter + pair / 2, radius_bits_ + pair, angle_bits_ + pair);
    }
    const auto fraction = [&](const uint32_t* bits) HWY_ATTR {
      const auto digits = hn::BitCast(d, hn::And(hn::Load(du, bits), hn::Set(du, 0x7fffff)));
      return hn::Sub(hn::Or(digits, hn::Set(d, 1)), hn::Set(d, 1));
    };
    for (int64_t pair = 0; pair < pairs; pair += kLanes) {
      hn::StoreInterleaved2(fraction(radius_bits_ + pair), fraction(angle_bits_ + pair), d,
                            noise_ + 2 * pair);
    }
    return noise_ + skipped;
  }

 private:
  using Words = hn::ScalableTag<uint32_t>;
  using Counters = hn::Repartition<uint64_t, Words>;
  static constexpr int64_t kLanes = hn::MaxLanes(Words());
  // Independent vectors in flight, to hide the latency of the multiplications.
  static constexpr int64_t kInterleave = 3;
  static constexpr int64_t kCapacity = kBlock / 2 + kInterleave * kLanes;

  // Each 32-bit word of the state sits in the low half of a 64-bit lane. The widening
  // multiplication ignores the high half, so that is never cleared.
  HWY_INLINE void DrawBits(uint64_t counter, uint32_t* radius_bits, uint32_t* angle_bits) const {
    const Words d;
    const Counters d64;
    const auto high = [&](hn::Vec<Counters> v)
                          HWY_ATTR { return hn::BitCast(d, hn::ShiftRight<32>(v)); };
    hn::Vec<Words> x0[kInterleave], x1[kInterleave], x2[kInterleave], x3[kInterleave];
    for (int i = 0; i < kInterleave; ++i) {
      const auto low_half = hn::Add(hn::Set(d64, counter + i * kLanes / 2), hn::Iota(d64, 0));
      x0[i] = hn::BitCast(d, low_half);
      x1[i] = high(low_half);
      x2[i] = hn::Set(d, static_cast<uint32_t>(stream_.step));
      x3[i] = hn::Set(d, static_cast<uint32_t>(stream_.step >> 32));
    }
    HWY_UNROLL(2)
    for (uint32_t round = 0; round < kPhiloxRounds; ++round) {
      for (int i = 0; i < kInterleave; ++i) {
        const auto product0 = hn::MulEven(x0[i], hn::Set(d, kPhiloxMultiplier0));
        const auto product1 = hn::MulEven(x2[i], hn::Set(d, kPhiloxMultiplier1));
        x0[i] = hn::Xor3(x1[i], hn::Load(d, keys_[round][0]), high(product1));
        x2[i] = hn::Xor3(x3[i], hn::Load(d, keys_[round][1]), high(product0));
        x1[i] = hn::BitCast(d, product1);
        x3[i] = hn::BitCast(d, product0);
      }
    }
    for (int i = 0; i < kInterleave; ++i) {
      hn::Store(hn::InterleaveEven(d, x0[i], x2[i]), d, radius_bits + i * kLanes);
      hn::Store(hn::InterleaveEven(d, x1[i], x3[i]), d, angle_bits + i * kLanes);
    }
  }

  // Box-Muller is in two loops, whose shorter chains of latency overlap better.
  static HWY_INLINE void SquareRadii(const uint32_t* bits, float* squared_radii) {
    const hn::RebindToSigned<Words> di;
    const hn::RebindToFloat<Words> d;
    const auto top_bits = hn::BitCast(di, hn::ShiftRight<1>(hn::Load(Words(), bits)));
    const auto uniform =
        hn::MulAdd(hn::ConvertTo(d, top_bits), hn::Set(d, 0x1p-31f), hn::Set(d, 0x1p-32f));
    hn::Store(hn::Mul(hn::Set(d, -2.0f), LogOfPositive(d, uniform)), d, squared_radii);
  }

  static HWY_INLINE void Turn(const float* squared_radii, const uint32_t* angle_bits,
                              float* noise) {
    const Words du;
    const hn::RebindToSigned<Words> di;
    const hn::RebindToFloat<Words> d;
    const auto radius = hn::Sqrt(hn::Load(d, squared_radii));
    hn::Vec<decltype(d)> sine, cosine;
    SinCosOfTurn(d, hn::BitCast(di, hn::Load(du, angle_bits)), sine, cosine);
    hn::StoreInterleaved2(hn::Mul(radius, cosine), hn::Mul(radius, sine), d, noise);
  }

  NoiseStream stream_;
  HWY_ALIGN uint32_t keys_[kPhiloxRounds][2][kLanes];  // Whole vectors, to spare registers.
  HWY_ALIGN uint32_t radius_bits_[kCapacity];
  HWY_ALIGN uint32_t angle_bits_[kCapacity];
  HWY_ALIGN float squared_radii_[kCapacity];
  HWY_ALIGN float noise_[2 * kCapacity] = {};
};

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
