// Bilinear blending of pixels [begin, end) of a planned span, where `out` is the span's start.
// Each function returns false if a result may not be finite, in which case the caller redoes it.
//
// Neighbours are fetched by plain loads, since hardware gathers are slower on many CPUs.
#if defined(TF_PLUGIN_CC_CORE_IMAGE_BLEND_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_IMAGE_BLEND_INL_H_
#undef TF_PLUGIN_CC_CORE_IMAGE_BLEND_INL_H_
#else
#define TF_PLUGIN_CC_CORE_IMAGE_BLEND_INL_H_
#endif

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "cc/core/image/pixel-inl.h"
#include "cc/core/image/plan-inl.h"
#include "cc/core/simd/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// How many elements from a planned offset a blend may read.
inline int64_t BlendReach(int64_t channels) {
  return channels <= 4 ? 8 : 2 * channels + kFloatLanes;
}

// No fused multiply-add, so that every instruction set truncates to the same integers.
template <class V>
HWY_INLINE V Bilinear(V top_left, V top_right, V bottom_left, V bottom_right, V across, V down) {
  const V top = hn::Add(top_left, hn::Mul(across, hn::Sub(top_right, top_left)));
  const V bottom = hn::Add(bottom_left, hn::Mul(across, hn::Sub(bottom_right, bottom_left)));
  return hn::Add(top, hn::Mul(down, hn::Sub(bottom, top)));
}

// A sum is finite only if all of its terms are. That it may also overflow costs only a second look.
template <class D>
HWY_INLINE bool AllFinite(D d, hn::Vec<D> sum) {
  return hn::AllTrue(d, hn::IsFinite(sum));
}

// Lane indices that bring the first three lanes of each group of four together.
template <class D>
HWY_INLINE auto DropFourthLanes(D d) {
  HWY_ALIGN static constexpr int32_t kKept[16] = {0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14};
  const Offsets di;
  return hn::IndicesFromVec(d, hn::And(hn::Load(di, kKept), hn::Set(di, kFloatLanes - 1)));
}

// One pixel at a time, with channels in the lanes. kChannels is 0 where known only at run time.
template <class T, int kChannels, int kMaxLanes>
bool BlendByChannel(const SourceImage<T>& image, const SpanPlan& plan, int begin, int end, T* out) {
  const hn::CappedTag<Wide<T>, kMaxLanes> d;
  const int64_t lanes = hn::Lanes(d);
  const int64_t channels = kChannels == 0 ? image.channels : kChannels;
  const T* pixels = image.pixels;
  auto sum = hn::Zero(d);
  const auto blend = [&](int i, int64_t c) HWY_ATTR {
    const T* top = pixels + plan.top[i] + c;
    const T* bottom = pixels + plan.bottom[i] + c;
    const auto value = Bilinear(LoadWide(d, top), LoadWide(d, top + channels), LoadWide(d, bottom),
                                LoadWide(d, bottom + channels), hn::Set(d, plan.across[i]),
                                hn::Set(d, plan.down[i]));
    if constexpr (std::is_integral_v<T>) {
      return hn::Add(value, hn::CopySign(hn::Set(d, image.rounding_bias), value));
    } else {
      sum = hn::Add(sum, value);
      return value;
    }
  };
  // Spare lanes spill into the next pixel, which is written afterwards; the last has no next.
  for (int i = begin; i < end - 1; ++i) {
    for (int64_t c = 0; c < channels; c += lanes)
      StoreNarrow(blend(i, c), d, out + i * channels + c);
  }
  for (int64_t c = 0; c < channels; c += lanes) {
    StoreNarrowN(blend(end - 1, c), d, out + (end - 1) * channels + c,
                 std::min(lanes, channels - c));
  }
  return AllFinite(d, sum);
}

// Four floats from each of as many offsets as fill a vector.
template <class D>
HWY_INLINE hn::Vec<D> LoadQuads(D d, const float* pixels, const int32_t* offsets) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return hn::LoadU(d, pixels + offsets[0]);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, LoadQuads(half, pixels, offsets + hn::MaxLanes(half) / 4),
                       LoadQuads(half, pixels, offsets));
  }
}

// Repeats each of the first weights over a group of four lanes.
template <class D>
HWY_INLINE hn::Vec<D> SpreadOverQuads(D d, const float* weights) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return hn::Set(d, weights[0]);
  } else {
    // Every 128 bits get all of the weights, since shuffles across them are slow.
    const Offsets di;
    hn::Vec<Offsets> repeated;
    if constexpr (hn::MaxLanes(D()) == 8) {
      int64_t pair;
      std::memcpy(&pair, weights, 8);
      repeated = hn::BitCast(di, hn::Set(hn::Repartition<int64_t, D>(), pair));
    } else {
      repeated = hn::BitCast(di, hn::LoadDup128(d, weights));
    }
    HWY_ALIGN static constexpr int32_t kBytes[16] = {
        0x03020100, 0x03020100, 0x03020100, 0x03020100, 0x07060504, 0x07060504,
        0x07060504, 0x07060504, 0x0B0A0908, 0x0B0A0908, 0x0B0A0908, 0x0B0A0908,
        0x0F0E0D0C, 0x0F0E0D0C, 0x0F0E0D0C, 0x0F0E0D0C};
    return hn::BitCast(d, hn::TableLookupBytes(repeated, hn::Load(di, kBytes)));
  }
}

// Four lanes for each pixel, for float32 with three or four channels.
template <int kChannels>
bool BlendColorFloat(const SourceImage<float>& image, const SpanPlan& plan, int begin, int end,
                     float* out) {
  constexpr int kPixels = kFloatLanes / 4;
  const Floats d;
  const float* left = image.pixels;
  const float* right = left + kChannels;
  auto sum = hn::Zero(d);
  const auto blend = [&](int i) HWY_ATTR {
    auto value = Bilinear(LoadQuads(d, left, plan.top + i), LoadQuads(d, right, plan.top + i),
                          LoadQuads(d, left, plan.bottom + i), LoadQuads(d, right, plan.bottom + i),
                          SpreadOverQuads(d, plan.across + i), SpreadOverQuads(d, plan.down + i));
    sum = hn::Add(sum, value);
    if constexpr (kChannels == 3 && kPixels > 1)
      value = hn::TableLookupLanes(value, DropFourthLanes(d));
    return value;
  };
  int i = begin - begin % kPixels;
  for (; (end - i) * kChannels >= kFloatLanes; i += kPixels) {
    hn::StoreU(blend(i), d, out + i * kChannels);
  }
  for (; i < end; i += kPixels) hn::StoreN(blend(i), d, out + i * kChannels, (end - i) * kChannels);
  return AllFinite(d, sum);
}

using Words = hn::RebindToUnsigned<Floats>;

// Eight bytes from every second one of as many offsets as fill a vector.
template <class D, class T>
HWY_INLINE hn::Vec<D> LoadOctets(D d, const T* pixels, const int32_t* offsets) {
  const auto load = [&](int i) HWY_ATTR {
    uint64_t octet;
    std::memcpy(&octet, pixels + offsets[i], 8);
    return octet;
  };
  if constexpr (hn::MaxLanes(D()) == 2) {
    return hn::Dup128VecFromValues(d, load(0), load(2));
  } else if constexpr (hn::MaxLanes(D()) == 4) {
    // Broadcasts from memory and blends leave the shuffle units free.
    const auto pair = [&](int i) HWY_ATTR {
      return hn::OddEven(hn::Set(d, load(i + 2)), hn::Set(d, load(i)));
    };
    return hn::ConcatUpperLower(d, pair(4), pair(0));
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, LoadOctets(half, pixels, offsets + hn::MaxLanes(d)),
                       LoadOctets(half, pixels, offsets));
  }
}

// The eight bytes at each planned offset hold both neighbours in that row.
struct NeighbourBytes {
  template <class T>
  HWY_INLINE NeighbourBytes(const T* pixels, const int32_t* offsets) {
    const hn::Repartition<uint64_t, Words> d;
    const auto even = hn::BitCast(Words(), LoadOctets(d, pixels, offsets));
    const auto odd = hn::BitCast(Words(), LoadOctets(d, pixels, offsets + 1));
    first_four = hn::OddEven(hn::BitCast(Words(), hn::ShiftLeft<32>(hn::BitCast(d, odd))), even);
    last_four = hn::OddEven(odd, hn::BitCast(Words(), hn::ShiftRight<32>(hn::BitCast(d, even))));
  }

  hn::Vec<Words> first_four, last_four;
};

// Pixels in the lanes.
inline bool BlendGrayFloat(const SourceImage<float>& image, const SpanPlan& plan, int begin,
                           int end, float* out) {
  const Floats d;
  begin -= begin % kFloatLanes;
  auto sum = hn::Zero(d);
  for (int i = begin; i < end; i += kFloatLanes) {
    const NeighbourBytes top(image.pixels, plan.top + i), bottom(image.pixels, plan.bottom + i);
    const auto value = Bilinear(hn::BitCast(d, top.first_four), hn::BitCast(d, top.last_four),
                                hn::BitCast(d, bottom.first_four), hn::BitCast(d, bottom.last_four),
                                hn::Load(d, plan.across + i), hn::Load(d, plan.down + i));
    sum = hn::Add(sum, value);
    if (HWY_LIKELY(end - i >= kFloatLanes)) {
      hn::StoreU(value, d, out + i);  // A masked store is far slower on some CPUs.
    } else {
      hn::StoreN(value, d, out + i, end - i);
    }
  }
  return AllFinite(d, sum);
}

template <int kByte>
HWY_INLINE hn::Vec<Floats> ByteAsFloat(hn::Vec<Words> word) {
  if constexpr (kByte == 0) {
    word = hn::And(word, hn::Set(Words(), 0xFF));
  } else if constexpr (kByte == 3 || HWY_TARGET == HWY_SSE2) {
    word = hn::And(hn::ShiftRight<8 * kByte>(word), hn::Set(Words(), 0xFF));
  } else {
    constexpr uint32_t kPick = 0x80808000 + kByte;  // A set top bit gives zero.
    const auto picks = hn::Dup128VecFromValues(Words(), kPick, kPick + 4, kPick + 8, kPick + 12);
    word = hn::TableLookupBytesOr0(word, picks);
  }
  return hn::ConvertTo(Floats(), hn::BitCast(Offsets(), word));
}

template <int kByte>
HWY_INLINE hn::Vec<Floats> ByteAsFloat(const NeighbourBytes& row) {
  return ByteAsFloat<kByte % 4>(kByte < 4 ? row.first_four : row.last_four);
}

// Blends channels kChannel and up into one word for each pixel, a byte for each channel.
template <int kChannels, int kChannel = 0>
HWY_INLINE hn::Vec<Offsets> BlendIntoWords(const NeighbourBytes& top, const NeighbourBytes& bottom,
                                           hn::Vec<Floats> across, hn::Vec<Floats> down,
                                           hn::Vec<Floats> bias) {
  const auto blend = Bilinear(ByteAsFloat<kChannel>(top), ByteAsFloat<kChannels + kChannel>(top),
                              ByteAsFloat<kChannel>(bottom),
                              ByteAsFloat<kChannels + kChannel>(bottom), across, down);
  const auto value = hn::ConvertInRangeTo(Offsets(), hn::Add(blend, bias));
  if constexpr (kChannel + 1 == kChannels) {
    return value;
  } else {
    const auto rest = BlendIntoWords<kChannels, kChannel + 1>(top, bottom, across, down, bias);
    return hn::Or(value, hn::ShiftLeft<8>(rest));
  }
}

// Stores the low kChannels bytes of each word. May write a whole vector.
template <int kChannels>
HWY_INLINE void StorePacked(hn::Vec<Offsets> words, uint8_t* out) {
  const Words du;
  const hn::Repartition<uint8_t, Offsets> bytes;
  if constexpr (kChannels == 4) {
    hn::StoreU(hn::BitCast(bytes, words), bytes, out);
  } else if constexpr (kChannels == 3) {
    const auto drop_fourth =
        hn::Dup128VecFromValues(bytes, 0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0);
    auto packed = hn::BitCast(du, hn::TableLookupBytes(hn::BitCast(bytes, words), drop_fourth));
    if constexpr (kFloatLanes > 4) packed = hn::TableLookupLanes(packed, DropFourthLanes(du));
    hn::StoreU(hn::BitCast(bytes, packed), bytes, out);
  } else {
    const hn::Rebind<hwy::UnsignedFromSize<kChannels>, Offsets> narrow;
    const hn::Repartition<uint8_t, decltype(narrow)> narrow_bytes;
    hn::StoreU(hn::BitCast(narrow_bytes, hn::TruncateTo(narrow, hn::BitCast(du, words))),
               narrow_bytes, out);
  }
}

// Pixels in the lanes, for uint8 with up to four channels.
template <int kChannels>
bool BlendBytes(const SourceImage<uint8_t>& image, const SpanPlan& plan, int begin, int end,
                uint8_t* out) {
  const Floats d;
  begin -= begin % kFloatLanes;
  const auto bias = hn::Set(d, image.rounding_bias);
  HWY_ALIGN uint8_t blended[4 * kSpan];
  for (int i = begin; i < end; i += kFloatLanes) {
    StorePacked<kChannels>(
        BlendIntoWords<kChannels>({image.pixels, plan.top + i}, {image.pixels, plan.bottom + i},
                                  hn::Load(d, plan.across + i), hn::Load(d, plan.down + i), bias),
        blended + i * kChannels);
  }
  std::memcpy(out + begin * kChannels, blended + begin * kChannels, (end - begin) * kChannels);
  return true;
}

template <class T>
bool BlendWideIntegers(const SourceImage<T>& image, const SpanPlan& plan, int begin, int end,
                       T* out) {
  for (int i = begin; i < end; ++i) {
    const T* top = image.pixels + plan.top[i];
    const T* bottom = image.pixels + plan.bottom[i];
    BlendPixel(image, top, top + image.channels, bottom, bottom + image.channels, plan.across[i],
               plan.down[i], out + i * image.channels);
  }
  return true;
}

// May also overwrite the pixels before `begin`.
template <class T>
using SpanReader = bool (*)(const SourceImage<T>&, const SpanPlan&, int begin, int end, T* out);

template <class T>
SpanReader<T> BlenderFor(int64_t channels) {
  if constexpr (std::is_same_v<T, int32_t> || std::is_same_v<T, int64_t>) {
    return BlendWideIntegers<T>;
  } else {
    if constexpr (std::is_same_v<T, uint8_t>) {
      constexpr SpanReader<T> kTuned[] = {BlendBytes<1>, BlendBytes<2>, BlendBytes<3>,
                                          BlendBytes<4>};
      if (channels <= 4) return kTuned[channels - 1];
    } else {
      if constexpr (std::is_same_v<T, float>) {
        if (channels == 1) return BlendGrayFloat;
        if (channels == 3) return BlendColorFloat<3>;
        if (channels == 4) return BlendColorFloat<4>;
      }
      constexpr SpanReader<T> kTuned[] = {BlendByChannel<T, 1, 1>, BlendByChannel<T, 2, 2>,
                                          BlendByChannel<T, 3, 4>, BlendByChannel<T, 4, 4>};
      if (channels <= 4) return kTuned[channels - 1];
    }
    return channels <= 8 ? BlendByChannel<T, 0, 8> : BlendByChannel<T, 0, kFloatLanes>;
  }
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
