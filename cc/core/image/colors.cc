#include "cc/core/image/colors.h"

#include <algorithm>
#include <limits>
#include <type_traits>

#include "cc/core/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/core/image/colors.cc"
#include "hwy/foreach_target.h"

#include "cc/core/simd/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
constexpr D d;
constexpr int kLanes = hn::MaxLanes(d);

// The numbers that go through all steps together, as floats: whole vectors of RGB pixels.
constexpr int kChunk = 3 * 256;

// The shares of the grey level, from ITU-R BT.601. Green has the rest.
constexpr float kRedShare = 0.299f, kBlueShare = 0.114f;

template <class Use>
HWY_INLINE void WithType(ElementType type, const Use& use) {
  switch (type) {
    case ElementType::kUint8:
      return use(uint8_t());
    case ElementType::kInt8:
      return use(int8_t());
    case ElementType::kUint16:
      return use(uint16_t());
    case ElementType::kInt16:
      return use(int16_t());
    case ElementType::kFloat16:
      return use(hwy::float16_t());
    case ElementType::kBfloat16:
      return use(hwy::bfloat16_t());
    default:
      return use(float());
  }
}

// Fills `chunk` up to a whole vector.
void LoadChunk(ElementType type, const void* pixels, int64_t first, int count, float* chunk) {
  WithType(type, [=](auto element) HWY_ATTR {
    const auto* from = static_cast<const decltype(element)*>(pixels) + first;
    int i = 0;
    for (; i + kLanes <= count; i += kLanes) hn::Store(LoadWide(d, from + i), d, chunk + i);
    if (i < count) hn::Store(LoadWideN(d, from + i, count - i), d, chunk + i);
  });
}

// NaN becomes the least integer.
template <class T>
HWY_INLINE V RoundedInto(V value) {
  if constexpr (std::is_integral_v<T>) {
    const V least = hn::Set(d, std::numeric_limits<T>::min());
    const V half = hn::Set(d, 0.5f);
    value = hn::Add(value, std::is_signed_v<T> ? hn::CopySign(half, value) : half);
    value = hn::IfThenElse(hn::Gt(value, least), value, least);
    return hn::Min(value, hn::Set(d, std::numeric_limits<T>::max()));
  } else {
    return value;
  }
}

void StoreChunk(const Recoloring& recoloring, const float* chunk, int64_t first, int count,
                void* output) {
  const float *factors = recoloring.rescaling.factors(), *offsets = recoloring.rescaling.offsets();
  const int64_t period = recoloring.rescaling.period(), step = kLanes % period;
  WithType(recoloring.output, [=](auto element) HWY_ATTR {
    using T = decltype(element);
    T* to = static_cast<T*>(output) + first;
    int64_t channel = first % period;
    const auto next = [&](int i) HWY_ATTR {
      const V scaled = hn::Mul(hn::Load(d, chunk + i), hn::LoadU(d, factors + channel));
      const V value = hn::Add(scaled, hn::LoadU(d, offsets + channel));
      channel += channel + step < period ? step : step - period;
      return RoundedInto<T>(value);
    };
    int i = 0;
    for (; i + kLanes <= count; i += kLanes) StoreNarrow(next(i), d, to + i);
    if (i < count) StoreNarrowN(next(i), d, to + i, count - i);
  });
}

// Scales a value's distance from an anchor, and clips the result. NaN stays.
struct Stretch {
  HWY_INLINE Stretch(const Recoloring& recoloring, float by)
      : factor(hn::Set(d, by)),
        low(hn::Set(d, recoloring.low)),
        high(hn::Set(d, recoloring.high)) {}

  HWY_INLINE V operator()(V value, V anchor) const {
    value = hn::Add(anchor, hn::Mul(factor, hn::Sub(value, anchor)));
    value = hn::IfThenElse(hn::Lt(value, low), low, value);
    return hn::IfThenElse(hn::Gt(value, high), high, value);
  }

  V factor, low, high;
};

void StretchChunk(const Recoloring& recoloring, float factor, float anchor, int count,
                  float* chunk) {
  if (factor == 1) return;
  const Stretch stretch(recoloring, factor);
  for (int i = 0; i < count; i += kLanes) {
    hn::Store(stretch(hn::Load(d, chunk + i), hn::Set(d, anchor)), d, chunk + i);
  }
}

// In this form a grey pixel is its own level.
HWY_INLINE V Gray(V red, V green, V blue) {
  return hn::Add(green, hn::Add(hn::Mul(hn::Set(d, kRedShare), hn::Sub(red, green)),
                                hn::Mul(hn::Set(d, kBlueShare), hn::Sub(blue, green))));
}

// Turns the hue of HSV. Angles are in sixths of a turn times the chroma, so nothing is divided.
HWY_INLINE void TurnHue(V sixths, V& red, V& green, V& blue) {
  const V most = hn::Max(hn::Max(red, green), blue), least = hn::Min(hn::Min(red, green), blue);
  const V one = hn::Sub(most, least), two = hn::Add(one, one), four = hn::Add(two, two);
  const V hue = hn::IfThenElse(hn::Eq(red, most), hn::Sub(green, blue),
                               hn::IfThenElse(hn::Eq(green, most), hn::Add(hn::Sub(blue, red), two),
                                              hn::Add(hn::Sub(red, green), four)));
  const V turned = hn::Add(hue, hn::Mul(sixths, one)), six = hn::Add(four, two);
  // A channel is full within a sixth of its own hue, and empty beyond two.
  const auto channel = [&](V past_its_hue) HWY_ATTR {
    const V away = hn::Abs(past_its_hue);
    const V nearer_way = hn::Min(away, hn::Abs(hn::Sub(six, away)));
    return hn::Add(least, hn::Clamp(hn::Sub(two, nearer_way), hn::Zero(d), one));
  };
  red = channel(turned);
  green = channel(hn::Sub(turned, two));
  blue = channel(hn::Sub(turned, four));
}

// The steps that mix the channels of RGB pixels.
void MixChunk(const Recoloring& recoloring, const Jitter& jitter, int count, float* chunk) {
  const bool saturates = jitter.saturation != 1, turns = jitter.hue != 0;
  const bool grays = jitter.grayscale > 0;
  if (!(saturates || turns || grays)) return;
  const Stretch saturate(recoloring, jitter.saturation);
  const V sixths = hn::Set(d, 6 * jitter.hue);
  for (int i = 0; i < count; i += 3 * kLanes) {
    V red, green, blue;
    hn::LoadInterleaved3(d, chunk + i, red, green, blue);
    if (saturates) {
      const V gray = Gray(red, green, blue);
      red = saturate(red, gray);
      green = saturate(green, gray);
      blue = saturate(blue, gray);
    }
    if (turns) TurnHue(sixths, red, green, blue);
    if (grays) red = green = blue = Gray(red, green, blue);
    hn::StoreInterleaved3(red, green, blue, d, chunk + i);
  }
}

}  // namespace

double SumOfGray(const Recoloring& recoloring, float brightness, const void* pixels,
                 int64_t count) {
  const int64_t size = count * recoloring.channels;
  HWY_ALIGN float chunk[kChunk];
  double sums[3] = {};  // Of every third number.
  for (int64_t first = 0; first < size; first += kChunk) {
    const int taken = static_cast<int>(std::min<int64_t>(kChunk, size - first));
    LoadChunk(recoloring.input, pixels, first, taken, chunk);
    StretchChunk(recoloring, brightness, recoloring.low, taken, chunk);
    std::fill(chunk + taken, chunk + kChunk, 0.0f);
    V a = hn::Zero(d), b = a, c = a;
    for (int i = 0; i < taken; i += 3 * kLanes) {
      a = hn::Add(a, hn::Load(d, chunk + i));
      b = hn::Add(b, hn::Load(d, chunk + i + kLanes));
      c = hn::Add(c, hn::Load(d, chunk + i + 2 * kLanes));
    }
    hn::Store(a, d, chunk);
    hn::Store(b, d, chunk + kLanes);
    hn::Store(c, d, chunk + 2 * kLanes);
    hn::LoadInterleaved3(d, chunk, a, b, c);
    sums[0] += hn::ReduceSum(d, a);
    sums[1] += hn::ReduceSum(d, b);
    sums[2] += hn::ReduceSum(d, c);
  }
  if (recoloring.channels == 1) return sums[0] + sums[1] + sums[2];
  return sums[1] + kRedShare * (sums[0] - sums[1]) + kBlueShare * (sums[2] - sums[1]);
}

void Recolor(const Recoloring& recoloring, const Jitter& jitter, float mean_gray,
             const void* pixels, int64_t count, void* output) {
  const int64_t size = count * recoloring.channels;
  HWY_ALIGN float chunk[kChunk] = {};
  for (int64_t first = 0; first < size; first += kChunk) {
    const int taken = static_cast<int>(std::min<int64_t>(kChunk, size - first));
    LoadChunk(recoloring.input, pixels, first, taken, chunk);
    StretchChunk(recoloring, jitter.brightness, recoloring.low, taken, chunk);
    StretchChunk(recoloring, jitter.contrast, mean_gray, taken, chunk);
    if (recoloring.channels == 3) MixChunk(recoloring, jitter, taken, chunk);
    StoreChunk(recoloring, chunk, first, taken, output);
  }
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_plugin {

Rescaling::Rescaling(const float* factors, const float* offsets, int64_t period) : period_(period) {
  constexpr int kMostLanes = 16;
  for (int64_t i = 0; i < period + kMostLanes; ++i) {
    factors_.push_back(factors[i % period]);
    offsets_.push_back(offsets[i % period]);
  }
}

bool CanRecolor(ElementType type) {
  return type != ElementType::kInt32 && type != ElementType::kInt64 &&
         type != ElementType::kFloat64;
}

double SumOfGray(const Recoloring& recoloring, float brightness, const void* pixels, int64_t count,
                 InstructionSet instruction_set) {
  return TF_PLUGIN_DISPATCH(instruction_set, SumOfGray)(recoloring, brightness, pixels, count);
}

void Recolor(const Recoloring& recoloring, const Jitter& jitter, float mean_gray,
             const void* pixels, int64_t count, void* output, InstructionSet instruction_set) {
  TF_PLUGIN_DISPATCH(instruction_set, Recolor)(recoloring, jitter, mean_gray, pixels, count,
                                               output);
}

}  // namespace tf_plugin
#endif
