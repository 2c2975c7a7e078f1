#include "cc/core/image/warp.h"

#include <algorithm>
#include <cmath>

#include "cc/core/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/core/image/warp.cc"
#include "hwy/foreach_target.h"

#include "cc/core/image/sampler-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace {

// The order of operations is the stock op's. Any other, or a fused multiply-add, changes which
// pixel is nearest at ties. A zero divisor needs no test: it gives a coordinate that is not finite.
HWY_INLINE void Project(const float* t, int64_t first_column, int64_t row, int count,
                        SpanCoordinates& HWY_RESTRICT at) {
  const Floats d;
  const float y = static_cast<float>(row);
  const bool affine = t[6] == 0 && t[7] == 0;
  const auto t0 = hn::Set(d, t[0]), t1y = hn::Set(d, t[1] * y), t2 = hn::Set(d, t[2]);
  const auto t3 = hn::Set(d, t[3]), t4y = hn::Set(d, t[4] * y), t5 = hn::Set(d, t[5]);
  const auto t6 = hn::Set(d, t[6]), t7y = hn::Set(d, t[7] * y);
  auto x = hn::Add(hn::Set(d, static_cast<float>(first_column)), hn::Iota(d, 0));
  for (int i = 0; i < count; i += kFloatLanes) {
    auto u = hn::Add(hn::Add(hn::Mul(t0, x), t1y), t2);
    auto v = hn::Add(hn::Add(hn::Mul(t3, x), t4y), t5);
    if (!affine) {
      const auto k = hn::Add(hn::Add(hn::Mul(t6, x), t7y), hn::Set(d, 1.0f));
      u = hn::Div(u, k);
      v = hn::Div(v, k);
    }
    hn::Store(u, d, at.x + i);
    hn::Store(v, d, at.y + i);
    x = hn::Add(x, hn::Set(d, kFloatLanes));
  }
}

// About how far a coordinate moves over the next few output rows.
HWY_INLINE int64_t Lookahead(float slope) {
  constexpr float kRows = 8;
  return std::abs(slope) < 1024 ? static_cast<int64_t>(kRows * slope) : 0;
}

template <class T>
void WarpColumns(const Sampler<T>& sampler, const float* t, int64_t row, int64_t begin, int64_t end,
                 T* out_row) {
  SpanCoordinates at;
  for (int64_t column = begin; column < end; column += kSpan) {
    const int count = static_cast<int>(std::min<int64_t>(kSpan, end - column));
    Project(t, column, row, count, at);
    sampler.Sample(at, count, out_row + column * sampler.image().channels);
  }
}

// Whether every coordinate is the output's own plus a whole offset, with no rounding.
bool IsWholePixelShift(const float* t, const Warp& warp) {
  const auto exact = [](double offset, int64_t side) {
    return std::abs(offset) + side <= kMaxImageSide && offset == std::trunc(offset);
  };
  return t[0] == 1 && t[1] == 0 && t[3] == 0 && t[4] == 1 && t[6] == 0 && t[7] == 0 &&
         exact(t[2], warp.output_width) && exact(t[5], warp.output_height);
}

template <class T>
void ShiftRow(const Sampler<T>& sampler, const float* t, int64_t row, int64_t width, T* out_row) {
  const SourceImage<T>& image = sampler.image();
  const int64_t source_row = NearestIndex(t[5] + row, image.height, image.fill_mode);
  if (source_row == kFillIndex) return sampler.Fill(width, out_row);
  const int64_t offset = static_cast<int64_t>(t[2]);
  const int64_t begin = std::clamp<int64_t>(-offset, 0, width);
  const int64_t end = std::clamp<int64_t>(image.width - offset, begin, width);
  const auto border = [&](int64_t from, int64_t to) HWY_ATTR {
    if (image.fill_mode == FillMode::kConstant) {
      sampler.Fill(to - from, out_row + from * image.channels);
    } else {
      WarpColumns(sampler, t, row, from, to, out_row);
    }
  };
  border(0, begin);
  if (begin < end) {
    std::copy_n(image.Pixel(source_row, begin + offset), (end - begin) * image.channels,
                out_row + begin * image.channels);
  }
  border(end, width);
}

template <class T>
void WarpImage(const Warp& warp, int64_t index, int64_t first_row, int64_t end_row) {
  const SourceImage<T> image = warp.batch.Image<T>(index);
  Sampler<T> sampler(image, warp.batch.interpolation);
  const int64_t width = warp.output_width, row_size = width * image.channels;
  T* out_row = static_cast<T*>(warp.output) + (index * warp.output_height + first_row) * row_size;
  if (image.size() == 0) return sampler.Fill((end_row - first_row) * width, out_row);

  const float* t = warp.transforms + index * warp.transform_stride;
  const bool shift = IsWholePixelShift(t, warp);
  for (int64_t row = first_row; row < end_row; ++row, out_row += row_size) {
    if (shift) {
      ShiftRow(sampler, t, row, width, out_row);
    } else {
      sampler.ExpectSamplesAt(Lookahead(t[4]), Lookahead(t[1]));
      WarpColumns(sampler, t, row, 0, width, out_row);
    }
  }
}

template <class T>
void WarpTyped(const Warp& warp, int64_t begin, int64_t end) {
  const int64_t height = warp.output_height;
  for (int64_t index = begin / height; index * height < end; ++index) {
    WarpImage<T>(warp, index, std::max<int64_t>(begin - index * height, 0),
                 std::min(end - index * height, height));
  }
}

}  // namespace

void WarpRows(const Warp& warp, int64_t begin, int64_t end) {
  if (begin == end || warp.output_width == 0 || warp.batch.channels == 0) return;
  switch (warp.batch.type) {
    case ElementType::kUint8:
      return WarpTyped<uint8_t>(warp, begin, end);
    case ElementType::kInt32:
      return WarpTyped<int32_t>(warp, begin, end);
    case ElementType::kInt64:
      return WarpTyped<int64_t>(warp, begin, end);
    case ElementType::kFloat16:
      return WarpTyped<hwy::float16_t>(warp, begin, end);
    case ElementType::kBfloat16:
      return WarpTyped<hwy::bfloat16_t>(warp, begin, end);
    case ElementType::kFloat32:
      return WarpTyped<float>(warp, begin, end);
    case ElementType::kFloat64:
      return WarpTyped<double>(warp, begin, end);
  }
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_plugin {

void WarpRows(const Warp& warp, int64_t begin, int64_t end, InstructionSet instruction_set) {
  TF_PLUGIN_DISPATCH(instruction_set, WarpRows)(warp, begin, end);
}

}  // namespace tf_plugin
#endif
