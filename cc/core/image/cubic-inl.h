// Bicubic planning and blending on vectors, with the bits that InterpolateCubic gives. A plan's
// `top` is the upper left of the 4 by 4 neighbours. The blends are as in blend-inl.h.
#if defined(TF_PLUGIN_CC_CORE_IMAGE_CUBIC_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_IMAGE_CUBIC_INL_H_
#undef TF_PLUGIN_CC_CORE_IMAGE_CUBIC_INL_H_
#else
#define TF_PLUGIN_CC_CORE_IMAGE_CUBIC_INL_H_
#endif

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "cc/core/image/blend-inl.h"
#include "cc/core/image/plan-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// How many elements from the start of a row of neighbours a blend may read.
constexpr int64_t CubicReach(int64_t channels) { return 4 * channels + 16; }

// A pixel is regular if all of its neighbours are within the image.
template <bool kConstantFill>
void PlanCubicSpan(const PlanGeometry& shared_geometry, const SpanCoordinates<float>& at, int count,
                   SpanPlan& plan) {
  const PlanGeometry geometry = shared_geometry;  // A copy cannot alias the stores below.
  const Floats d;
  const Offsets di;
  const auto one = hn::Set(d, 1);
  const auto row_stride = hn::Set(di, geometry.row_stride);
  const auto limit =
      hn::Set(di, std::max<int64_t>(geometry.offset_limit - int64_t{3} * geometry.row_stride, 0));
  uint64_t regular = 0, touching = 0;
  for (int i = 0; i < count; i += kFloatLanes) {
    const auto x = hn::Load(d, at.x + i), y = hn::Load(d, at.y + i);
    const auto before = [&](float margin) HWY_ATTR {
      return hn::And(hn::Lt(x, hn::Set(d, geometry.width + margin)),
                     hn::Lt(y, hn::Set(d, geometry.height + margin)));
    };
    const auto inside = hn::And(hn::Ge(hn::Min(x, y), one), before(-2));
    const auto safe_x = hn::IfThenElse(inside, x, one), safe_y = hn::IfThenElse(inside, y, one);
    const auto column = hn::ConvertInRangeTo(di, safe_x), row = hn::ConvertInRangeTo(di, safe_y);
    const auto top =
        hn::Add(hn::Mul(hn::Sub(row, hn::Set(di, 1)), row_stride),
                hn::Mul(hn::Sub(column, hn::Set(di, 1)), hn::Set(di, geometry.channels)));
    const auto readable = hn::And(hn::RebindMask(di, inside), hn::Lt(top, limit));
    hn::Store(hn::IfThenElseZero(readable, top), di, plan.top + i);
    hn::Store(hn::Sub(safe_x, hn::ConvertTo(d, column)), d, plan.across + i);
    hn::Store(hn::Sub(safe_y, hn::ConvertTo(d, row)), d, plan.down + i);
    regular |= hn::BitsFromMask(di, readable) << i;
    touching |= hn::BitsFromMask(d, hn::And(hn::Gt(hn::Min(x, y), hn::Set(d, -2)), before(1))) << i;
  }
  const uint64_t wanted = ~uint64_t{0} >> (kSpan - count);
  plan.regular = regular & wanted;
  plan.filled = kConstantFill ? ~touching & wanted : 0;
}

// The weights of TapsAround.
template <class D>
struct CubicWeights {
  using V = hn::Vec<D>;

  HWY_INLINE CubicWeights(D d, V f) {
    const V one = hn::Set(d, 1), half = hn::Set(d, 0.5), g = hn::Sub(one, f);
    const auto inner = [&](V x) HWY_ATTR {
      const V rest = hn::Mul(x, hn::Sub(hn::Set(d, 4), hn::Mul(hn::Set(d, 3), x)));
      return hn::Mul(hn::Mul(half, x), hn::Add(one, rest));
    };
    weight[0] = hn::Mul(hn::Mul(hn::Mul(hn::Neg(half), f), g), g);
    weight[1] = inner(g);
    weight[2] = inner(f);
    weight[3] = hn::Mul(hn::Mul(hn::Mul(hn::Neg(half), g), f), f);
  }

  HWY_INLINE V Blend(V before, V start, V end, V after) const {
    const V near = hn::Add(hn::Mul(weight[0], hn::Sub(before, start)),
                           hn::Mul(weight[2], hn::Sub(end, start)));
    return hn::Add(start, hn::Add(near, hn::Mul(weight[3], hn::Sub(after, start))));
  }

  V weight[4];
};

// Sixteen bytes from every fourth one of as many offsets as fill a vector.
template <class D>
HWY_INLINE hn::Vec<D> LoadEveryFourth(D d, const hn::TFromD<D>* pixels, const int32_t* offsets) {
  if constexpr (D().MaxBytes() == 16) {
    return hn::LoadU(d, pixels + offsets[0]);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, LoadEveryFourth(half, pixels, offsets + half.MaxBytes() / 4),
                       LoadEveryFourth(half, pixels, offsets));
  }
}

// The four neighbours in one row, with pixels in the lanes. T is uint8_t or float.
template <class T, int kChannels>
class NeighbourRow {
 public:
  HWY_INLINE NeighbourRow(const T* pixels, const int32_t* offsets) {
    const hn::Repartition<T, Floats> d;
    const hn::Repartition<uint64_t, Floats> pairs;
    HWY_UNROLL(4)
    for (int block = 0; block < kBlocks; ++block) {
      const auto load = [&](int i) HWY_ATTR {
        return hn::BitCast(Words(), LoadEveryFourth(d, pixels + 4 * block, offsets + i));
      };
      const auto a = load(0), b = load(1), c = load(2), e = load(3);
      const auto transpose = [&](auto first, auto second, hn::Vec<Words>* to) HWY_ATTR {
        const auto low = hn::BitCast(pairs, first), high = hn::BitCast(pairs, second);
        to[0] = hn::BitCast(Words(), hn::InterleaveLower(pairs, low, high));
        to[1] = hn::BitCast(Words(), hn::InterleaveUpper(pairs, low, high));
      };
      transpose(hn::InterleaveLower(Words(), a, b), hn::InterleaveLower(Words(), c, e),
                words_ + 4 * block);
      transpose(hn::InterleaveUpper(Words(), a, b), hn::InterleaveUpper(Words(), c, e),
                words_ + 4 * block + 2);
    }
  }

  HWY_INLINE hn::Vec<Floats> At(int column, int channel) const {
    const int element = column * kChannels + channel;
    if constexpr (std::is_same_v<T, float>) {
      return hn::BitCast(Floats(), words_[element]);
    } else {
      auto word = words_[element / 4];
      if (element % 4 != 0) word = hn::ShiftRightSame(word, 8 * (element % 4));
      if (element % 4 != 3) word = hn::And(word, hn::Set(Words(), 0xFF));
      return hn::ConvertTo(Floats(), hn::BitCast(Offsets(), word));
    }
  }

 private:
  static constexpr int kBlocks = std::is_same_v<T, float> ? kChannels : 1;
  hn::Vec<Words> words_[4 * kBlocks];
};

// Brings a blend that may overshoot within the range of an integer T, ready to be truncated.
template <class T, class D>
HWY_INLINE hn::Vec<D> RoundAndSaturate(D d, hn::Vec<D> value, float rounding_bias) {
  if constexpr (std::is_integral_v<T>) {
    value = hn::Add(value, hn::CopySign(hn::Set(d, rounding_bias), value));
    return hn::Clamp(value, hn::Set(d, hwy::LimitsMin<T>()), hn::Set(d, hwy::LimitsMax<T>()));
  } else {
    return value;
  }
}

// Stores a vector of pixels, given a vector for each channel. May write 4 * kFloatLanes elements.
template <class T, int kChannels>
HWY_INLINE void StorePixels(const hn::Vec<Floats> (&values)[kChannels], T* to) {
  [[maybe_unused]] const Floats d;
  if constexpr (std::is_same_v<T, uint8_t>) {
    auto words = hn::Zero(Offsets());
    for (int c = kChannels - 1; c >= 0; --c) {
      words = hn::Or(hn::ShiftLeft<8>(words), hn::ConvertInRangeTo(Offsets(), values[c]));
    }
    StorePacked<kChannels>(words, to);
  } else if constexpr (kChannels == 1) {
    hn::StoreU(values[0], d, to);
  } else if constexpr (kChannels == 2) {
    hn::StoreInterleaved2(values[0], values[1], d, to);
  } else if constexpr (kChannels == 3) {
    hn::StoreInterleaved3(values[0], values[1], values[2], d, to);
  } else {
    hn::StoreInterleaved4(values[0], values[1], values[2], values[3], d, to);
  }
}

// Pixels in the lanes, for uint8 and float32 with up to four channels.
template <class T, int kChannels>
bool BlendCubicByPixel(const SourceImage<T>& image, const SpanPlan& plan, int begin, int end,
                       T* out) {
  const Floats d;
  const int64_t row_stride = image.row_stride();
  begin -= begin % kFloatLanes;
  HWY_ALIGN T blended[4 * kSpan];
  auto sum = hn::Zero(d);
  for (int i = begin; i < end; i += kFloatLanes) {
    const CubicWeights across(d, hn::Load(d, plan.across + i)), down(d, hn::Load(d, plan.down + i));
    hn::Vec<Floats> lines[4][kChannels], values[kChannels];
    for (int r = 0; r < 4; ++r) {
      const NeighbourRow<T, kChannels> row(image.pixels + r * row_stride, plan.top + i);
      HWY_UNROLL(4)
      for (int c = 0; c < kChannels; ++c) {
        lines[r][c] = across.Blend(row.At(0, c), row.At(1, c), row.At(2, c), row.At(3, c));
      }
    }
    HWY_UNROLL(4)
    for (int c = 0; c < kChannels; ++c) {
      values[c] = RoundAndSaturate<T>(
          d, down.Blend(lines[0][c], lines[1][c], lines[2][c], lines[3][c]), image.rounding_bias);
      if constexpr (std::is_same_v<T, float>) sum = hn::Add(sum, values[c]);
    }
    StorePixels(values, blended + i * kChannels);
  }
  std::memcpy(out + begin * kChannels, blended + begin * kChannels,
              (end - begin) * kChannels * sizeof(T));
  return AllFinite(d, sum);
}

// One pixel at a time, with channels in the lanes.
template <class T, int kMaxLanes>
bool BlendCubicByChannel(const SourceImage<T>& image, const SpanPlan& plan, int begin, int end,
                         T* out) {
  const hn::CappedTag<Wide<T>, kMaxLanes> d;
  const int64_t lanes = hn::Lanes(d), channels = image.channels, row_stride = image.row_stride();
  auto sum = hn::Zero(d);
  for (int i = begin; i < end; ++i) {
    const CubicWeights across(d, hn::Set(d, plan.across[i])), down(d, hn::Set(d, plan.down[i]));
    for (int64_t c = 0; c < channels; c += lanes) {
      const auto line = [&](int r) HWY_ATTR {
        const T* from = image.pixels + plan.top[i] + r * row_stride + c;
        return across.Blend(LoadWide(d, from), LoadWide(d, from + channels),
                            LoadWide(d, from + 2 * channels), LoadWide(d, from + 3 * channels));
      };
      const auto value = RoundAndSaturate<T>(d, down.Blend(line(0), line(1), line(2), line(3)),
                                             image.rounding_bias);
      sum = hn::Add(sum, value);
      // Spare lanes spill into the next pixels, which are written afterwards.
      const int64_t at = i * channels + c, room = end * channels - at;
      if (HWY_LIKELY(room >= lanes)) {
        StoreNarrow(value, d, out + at);
      } else {
        StoreNarrowN(value, d, out + at, room);
      }
    }
  }
  return AllFinite(d, sum);
}

// Null for the types that have none.
template <class T>
SpanReader<T> CubicBlenderFor(int64_t channels) {
  if constexpr (std::is_same_v<T, int32_t> || std::is_same_v<T, int64_t>) {
    return nullptr;
  } else {
    if (channels > 4) return BlendCubicByChannel<T, kFloatLanes>;
    if constexpr (std::is_same_v<T, uint8_t> || std::is_same_v<T, float>) {
      constexpr SpanReader<T> kTuned[] = {BlendCubicByPixel<T, 1>, BlendCubicByPixel<T, 2>,
                                          BlendCubicByPixel<T, 3>, BlendCubicByPixel<T, 4>};
      return kTuned[channels - 1];
    } else {
      return BlendCubicByChannel<T, 4>;
    }
  }
}

// Blends `pixels` of a span whose neighbours lie across an edge, from copies of those neighbours.
// Returns the pixels that are left to SamplePixel. T is blended in float32.
template <class T, int kChannels>
uint64_t BlendCubicAtEdges(const SourceImage<T>& image, SpanReader<T> blend,
                           const SpanCoordinates<float>& at, uint64_t pixels, T* out) {
  constexpr int kPatch = 16 * kChannels;
  T patches[kSpan * kPatch + CubicReach(kChannels)], blended[kSpan * kChannels];
  SpanPlan plan;
  int places[kSpan], count = 0;
  uint64_t left = 0;
  for (uint64_t rest = pixels; rest != 0; rest &= rest - 1) {
    const int i = hwy::Num0BitsBelowLS1Bit_Nonzero64(rest);
    if (!std::isfinite(at.x[i]) || !std::isfinite(at.y[i])) {
      left |= uint64_t{1} << i;
      continue;
    }
    const auto rows =
        FindTaps<float>(at.y[i], image.height, Interpolation::kBicubic, image.fill_mode);
    const auto columns =
        FindTaps<float>(at.x[i], image.width, Interpolation::kBicubic, image.fill_mode);
    T* to = patches + count * kPatch;
    for (const int64_t row : rows.index) {
      const T* line = image.pixels + std::max<int64_t>(row, 0) * image.width * kChannels;
      for (const int64_t column : columns.index) {
        const T* from = (row | column) < 0 ? image.fill : line + column * kChannels;
        std::memcpy(static_cast<void*>(to), from, kChannels * sizeof(T));
        to += kChannels;
      }
    }
    plan.top[count] = count * kPatch;
    plan.across[count] = columns.fraction;
    plan.down[count] = rows.fraction;
    places[count++] = i;
  }
  if (count == 0) return left;
  for (int i = count; i % kFloatLanes != 0; ++i) plan.across[i] = plan.down[i] = plan.top[i] = 0;
  std::memset(static_cast<void*>(patches + count * kPatch), 0, CubicReach(kChannels) * sizeof(T));
  const SourceImage<T> copies = {patches,    4 * count,          4, kChannels, image.fill_mode,
                                 image.fill, image.rounding_bias};
  if (!blend(copies, plan, 0, count, blended)) return pixels;
  for (int i = 0; i < count; ++i) {
    std::memcpy(static_cast<void*>(out + places[i] * kChannels), blended + i * kChannels,
                kChannels * sizeof(T));
  }
  return left;
}

template <class T>
using EdgeBlender = uint64_t (*)(const SourceImage<T>&, SpanReader<T>,
                                 const SpanCoordinates<float>&, uint64_t, T*);

// Null where there is none.
template <class T>
EdgeBlender<T> CubicEdgeBlenderFor(int64_t channels) {
  if constexpr (std::is_same_v<T, uint8_t> || std::is_same_v<T, float>) {
    constexpr EdgeBlender<T> kTuned[] = {BlendCubicAtEdges<T, 1>, BlendCubicAtEdges<T, 2>,
                                         BlendCubicAtEdges<T, 3>, BlendCubicAtEdges<T, 4>};
    if (channels <= 4) return kTuned[channels - 1];
  }
  return nullptr;
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
