// Bilinear warps of uint8 with one channel and a constant fill, from a padded copy of the image.
// In the copy a pixel's four neighbours are one word, and the border needs no code of its own.
#if defined(TF_PLUGIN_CC_CORE_IMAGE_GRAY_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_IMAGE_GRAY_INL_H_
#undef TF_PLUGIN_CC_CORE_IMAGE_GRAY_INL_H_
#else
#define TF_PLUGIN_CC_CORE_IMAGE_GRAY_INL_H_
#endif

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include "cc/core/image/blend-inl.h"
#include "cc/core/image/positions-inl.h"
#include "cc/core/runtime/buffer.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

class PaddedGray {
 public:
  // The copy must stay in cache, and cost little beside the samples.
  static bool Suits(const SourceImage<uint8_t>& image, int64_t samples) {
    return image.channels == 1 && image.fill_mode == FillMode::kConstant && image.size() > 0 &&
           image.size() <= std::min<int64_t>(2 * samples, 1 << 18);
  }

  // Each element has a pixel in its low byte, and the one below it in its high byte.
  explicit PaddedGray(const SourceImage<uint8_t>& image)
      : image_(image), stride_(image.width + 2), pairs_((image.height + 1) * stride_) {
    const int64_t width = image.width;
    const std::vector<uint8_t> fills(width, image.fill[0]);
    for (int64_t row = 0; row <= image.height; ++row) {
      const uint8_t* upper = row > 0 ? image.Pixel(row - 1, 0) : fills.data();
      const uint8_t* lower = row < image.height ? image.Pixel(row, 0) : fills.data();
      uint16_t* HWY_RESTRICT out = pairs_.data() + row * stride_;
      out[0] = out[width + 1] = image.fill[0] * 0x101;
      for (int64_t i = 0; i < width; ++i) out[i + 1] = upper[i] | lower[i] << 8;
    }
  }

  // The row is affine.
  void SampleRow(const PositionRow& row, uint8_t* out_row) const {
    constexpr int64_t kAtOnce = 4 * kSpan;
    const Floats d;
    const Offsets di;
    const RowProjection projection = row.projection();
    const uint16_t* const origin = pairs_.data() + stride_ + 1;
    const auto width = hn::Set(d, image_.width), height = hn::Set(d, image_.height);
    const auto before = hn::Set(d, -1), stride = hn::Set(d, stride_);
    const auto bias = hn::Set(d, image_.rounding_bias);
    HWY_ALIGN int32_t words[kAtOnce];  // The offsets, then what lies there, then the results.
    HWY_ALIGN float across[kAtOnce];
    HWY_ALIGN float down[kAtOnce];
    for (int64_t first = 0; first < row.length(); first += kAtOnce) {
      const int64_t count = std::min(kAtOnce, row.length() - first);
      auto columns = ColumnsFrom(first);
      for (int64_t i = 0; i < count; i += kFloatLanes) {
        auto x = projection.AffineX(columns), y = projection.AffineY(columns);
        // All that is outside, or NaN, goes to the corner of the padding.
        const auto is_inside = hn::And(hn::And(hn::Gt(x, before), hn::Lt(x, width)),
                                       hn::And(hn::Gt(y, before), hn::Lt(y, height)));
        x = hn::IfThenElse(is_inside, x, before);
        y = hn::IfThenElse(is_inside, y, before);
        const auto left = hn::Floor(x), top = hn::Floor(y);
        hn::Store(hn::ConvertInRangeTo(di, hn::MulAdd(top, stride, left)), di, words + i);
        hn::Store(hn::Sub(x, left), d, across + i);
        hn::Store(hn::Sub(y, top), d, down + i);
        columns = hn::Add(columns, hn::Set(d, kFloatLanes));
      }
      for (int64_t i = 0; i < count; i += kFloatLanes) {
        HWY_UNROLL(16)
        for (int k = 0; k < kFloatLanes; ++k) {
          int32_t word;
          std::memcpy(&word, origin + words[i + k], 4);
          asm("" : "+r"(word));  // The compiler's vector form of this loop is far slower.
          words[i + k] = word;
        }
      }
      for (int64_t i = 0; i < count; i += kFloatLanes) {
        const auto four = hn::BitCast(Words(), hn::Load(di, words + i));
        const auto blend =
            Bilinear(ByteAsFloat<0>(four), ByteAsFloat<2>(four), ByteAsFloat<1>(four),
                     ByteAsFloat<3>(four), hn::Load(d, across + i), hn::Load(d, down + i));
        hn::Store(hn::ConvertInRangeTo(di, hn::Add(blend, bias)), di, words + i);
      }
      std::copy_n(words, count, out_row + first);
    }
  }

 private:
  const SourceImage<uint8_t>& image_;
  const int64_t stride_;
  const Buffer<uint16_t> pairs_;
};

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
