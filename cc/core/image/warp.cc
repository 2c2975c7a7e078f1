#include "cc/core/image/warp.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <type_traits>

#include "cc/core/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/core/image/warp.cc"
#include "hwy/foreach_target.h"

#include "cc/core/image/antialias-inl.h"
#include "cc/core/image/gray-inl.h"
#include "cc/core/image/interpolator-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace {

template <class T>
void SampleColumns(const Interpolator<T>& interpolator, const PositionRow& row, int64_t begin,
                   int64_t end, T* out_row) {
  SpanCoordinates<float> at;
  for (int64_t column = begin; column < end; column += kSpan) {
    const int count = static_cast<int>(std::min<int64_t>(kSpan, end - column));
    row.Load(column, count, at);
    interpolator.Sample(at, count, out_row + column * interpolator.image().channels);
  }
}

// For an affine transform: whether every coordinate is the output's own plus a whole offset, with
// no rounding.
bool IsWholePixelShift(const float* t, const Positions& positions) {
  const auto exact = [](double offset, int64_t side) {
    return std::abs(offset) + side <= kMaxImageSide && offset == std::trunc(offset);
  };
  return t[0] == 1 && t[1] == 0 && t[3] == 0 && t[4] == 1 && exact(t[2], positions.row_length) &&
         exact(t[5], positions.rows());
}

template <class T>
void ShiftRow(const Interpolator<T>& interpolator, const PositionRow& row, T* out_row) {
  const SourceImage<T>& image = interpolator.image();
  const float* t = row.transform();
  const int64_t width = row.length();
  const int64_t source_row = NearestIndex(t[5] + row.number(), image.height, image.fill_mode);
  if (source_row == kFillIndex) return interpolator.Fill(width, out_row);
  const int64_t offset = static_cast<int64_t>(t[2]);
  const int64_t begin = std::clamp<int64_t>(-offset, 0, width);
  const int64_t end = std::clamp<int64_t>(image.width - offset, begin, width);
  const auto border = [&](int64_t from, int64_t to) HWY_ATTR {
    if (image.fill_mode == FillMode::kConstant) {
      interpolator.Fill(to - from, out_row + from * image.channels);
    } else {
      SampleColumns(interpolator, row, from, to, out_row);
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
void SampleRow(const Warp& warp, Interpolator<T>& interpolator, const PositionRow& row, T* out) {
  const SourceImage<T>& image = interpolator.image();
  if (image.size() == 0) {
    interpolator.Fill(row.length(), out);
  } else if (row.is_affine() && IsWholePixelShift(row.transform(), warp.positions)) {
    ShiftRow(interpolator, row, out);
  } else if (row.transform() == nullptr && std::is_same_v<T, double>) {
    const double* xy = row.coordinates<double>();
    for (int64_t i = 0; i < row.length(); ++i) {
      SamplePixel(image, warp.batch.interpolation, xy[2 * i], xy[2 * i + 1],
                  out + i * image.channels);
    }
  } else {
    interpolator.ExpectSamplesAt(row.Lookahead(image.row_stride(), image.channels));
    const ColumnRun done = interpolator.SampleInterior(row, out);
    if (done.begin > 0) SampleColumns(interpolator, row, 0, done.begin, out);
    if (done.end < row.length()) SampleColumns(interpolator, row, done.end, row.length(), out);
  }
}

// Says whether it has written the rows.
bool WarpGray(const Warp& warp, int64_t index, int64_t first_row, int64_t end_row) {
  const SourceImage<uint8_t> image = warp.batch.Image<uint8_t>(index);
  const PositionRow first(warp.positions, index, first_row, warp.flow);
  if (warp.batch.interpolation != Interpolation::kBilinear || warp.antialias || warp.crisp_edges ||
      !first.is_affine() || IsWholePixelShift(first.transform(), warp.positions) ||
      !PaddedGray::Suits(image, (end_row - first_row) * first.length())) {
    return false;
  }
  const PaddedGray padded(image);
  for (int64_t number = first_row; number < end_row; ++number) {
    const PositionRow row(warp.positions, index, number);
    padded.SampleRow(row, static_cast<uint8_t*>(warp.output) + row.first_point());
  }
  return true;
}

template <class T>
void WarpImage(const Warp& warp, int64_t index, int64_t first_row, int64_t end_row) {
  if (std::is_same_v<T, uint8_t> && WarpGray(warp, index, first_row, end_row)) return;
  SourceImage<T> image = warp.batch.Image<T>(index);
  if (warp.crisp_edges) image.fill_mode = FillMode::kNearest;
  Interpolator<T> interpolator(image, warp.batch.interpolation);
  std::optional<Antialiaser<T>> antialiaser;
  if (warp.antialias && image.size() > 0 &&
      MayShrink(PositionRow(warp.positions, index, 0).transform())) {
    antialiaser.emplace(image, warp.batch.interpolation);
  }
  for (int64_t number = first_row; number < end_row; ++number) {
    const PositionRow row(warp.positions, index, number, warp.flow);
    T* out = static_cast<T*>(warp.output) + row.first_point() * image.channels;
    if (antialiaser) {
      antialiaser->SampleRow(row, out);
    } else {
      SampleRow(warp, interpolator, row, out);
    }
    if (warp.crisp_edges) interpolator.FillOutside(row, out);
  }
}

template <class T>
void WarpTyped(const Warp& warp, int64_t begin, int64_t end) {
  const int64_t rows = warp.positions.rows();
  for (int64_t index = begin / rows; index * rows < end; ++index) {
    WarpImage<T>(warp, index, std::max<int64_t>(begin - index * rows, 0),
                 std::min(end - index * rows, rows));
  }
}

}  // namespace

void WarpRows(const Warp& warp, int64_t begin, int64_t end) {
  if (begin == end || warp.batch.channels == 0) return;
  switch (warp.batch.type) {
    case ElementType::kUint8:
      return WarpTyped<uint8_t>(warp, begin, end);
    case ElementType::kInt8:
      return WarpTyped<int8_t>(warp, begin, end);
    case ElementType::kUint16:
      return WarpTyped<uint16_t>(warp, begin, end);
    case ElementType::kInt16:
      return WarpTyped<int16_t>(warp, begin, end);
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
