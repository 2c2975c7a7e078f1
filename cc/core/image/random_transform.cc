#include "cc/core/image/random_transform.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace tf_plugin {
namespace {

// What each uniform number decides. Each attempt at a crop then takes an area and a ratio.
enum Use {
  kAngle,
  kZoom,
  kShearX,
  kShearY,
  kFlipX,
  kFlipY,
  kTiltX,
  kTiltY,
  kShiftX,
  kShiftY,
  kCropLeft,
  kCropTop,
  kFirstAttempt
};

struct Uniforms {
  double operator[](int use) const { return values[use * stride]; }
  const float* values;
  int64_t stride;
};

double Between(double low, double high, double uniform) { return low + (high - low) * uniform; }
double Between(WarpRanges::Range range, double uniform) {
  return Between(range.low, range.high, uniform);
}

using Matrix = std::array<double, 9>;

Matrix operator*(const Matrix& a, const Matrix& b) {
  Matrix product = {};
  for (int i = 0; i < 9; ++i) {
    for (int k = 0; k < 3; ++k) product[i] += a[i / 3 * 3 + k] * b[3 * k + i % 3];
  }
  return product;
}

Matrix Affine(double a, double b, double x, double c, double d, double y) {
  return {a, b, x, c, d, y, 0, 0, 1};
}

// The sides are fractions of the image's, and the place is a fraction of the room that is left.
struct Crop {
  double width, height, left, top;
};

Crop DrawCrop(const WarpRanges& ranges, ImageSize input, Uniforms uniforms) {
  // Ratios are logarithms, relative to the image's own.
  const double own = std::log(input.width / input.height);
  const bool keeps_ratio = ranges.crop_ratio.low == 0;
  const double low = keeps_ratio ? 0 : std::log(double{ranges.crop_ratio.low}) - own;
  const double high = keeps_ratio ? 0 : std::log(double{ranges.crop_ratio.high}) - own;
  for (int use = kFirstAttempt; use < kUniformsPerTransform; use += 2) {
    const double side = std::sqrt(Between(ranges.crop_area, uniforms[use]));
    const double stretch = std::exp(Between(low, high, uniforms[use + 1]) / 2);
    if (side * stretch <= 1 && side / stretch <= 1) {
      return {side * stretch, side / stretch, uniforms[kCropLeft], uniforms[kCropTop]};
    }
  }
  // The middle of the image, with the nearest ratio that is allowed, and no more than the area.
  const double stretch = std::exp(std::min(std::max(0.0, low), high) / 2);
  const double side = std::min({std::sqrt(double{ranges.crop_area.high}), stretch, 1 / stretch});
  return {side * stretch, side / stretch, 0.5, 0.5};
}

// How far a picture in the middle of a frame must move to start at a whole pixel, or else it
// would be blurred. Half a pixel, as rounding gives it, goes back.
double ToWholePixel(double frame, double picture) {
  const double margin = (frame - picture) / 2;
  return std::floor(margin + 0.49) - margin;
}

}  // namespace

void ComposeRandomTransform(const WarpRanges& ranges, bool letterbox, ImageSize input,
                            ImageSize output, const float* values, int64_t stride,
                            float* transform) {
  const Uniforms uniforms = {values, stride};
  // An empty image still gets a finite transform.
  for (double* side : {&input.height, &input.width, &output.height, &output.width}) {
    *side = std::max(*side, 1.0);
  }
  const Crop crop = DrawCrop(ranges, input, uniforms);
  const double middle_x = input.width * ((1 - crop.width) * crop.left + crop.width / 2) - 0.5;
  const double middle_y = input.height * ((1 - crop.height) * crop.top + crop.height / 2) - 0.5;
  const double width = crop.width * input.width, height = crop.height * input.height;
  double across = width / output.width, down = height / output.height, right = 0, lower = 0;
  if (letterbox) {
    across = down = std::max(across, down);
    right = ToWholePixel(output.width, width / across);
    lower = ToWholePixel(output.height, height / down);
  }
  const Matrix resize = Affine(across, 0, middle_x, 0, down, middle_y);

  // Relative to the half sides, so that no part of the image meets the horizon.
  Matrix tilt = Affine(1, 0, 0, 0, 1, 0);
  tilt[6] = Between(ranges.perspective, uniforms[kTiltX]) * 2 / output.width;
  tilt[7] = Between(ranges.perspective, uniforms[kTiltY]) * 2 / output.height;
  const Matrix flip = Affine(uniforms[kFlipX] < ranges.horizontal_flip_chance ? -1 : 1, 0, 0, 0,
                             uniforms[kFlipY] < ranges.vertical_flip_chance ? -1 : 1, 0);
  const Matrix shear = Affine(1, Between(ranges.shear, uniforms[kShearX]), 0,
                              Between(ranges.shear, uniforms[kShearY]), 1, 0);
  const double angle = Between(ranges.rotation, uniforms[kAngle]);
  const double size = 1 + Between(ranges.zoom, uniforms[kZoom]);
  const double cos = std::cos(angle) / size, sin = std::sin(angle) / size;
  const auto offset = [&](double side, Use use) {
    return -side * Between(ranges.shift, 1 - uniforms[use]) - (side - 1) / 2;
  };
  const Matrix shift = Affine(1, 0, offset(output.width, kShiftX) - right, 0, 1,
                              offset(output.height, kShiftY) - lower);

  // In the order that the image undergoes them, about the middle of the crop.
  const Matrix whole = resize * tilt * flip * shear * Affine(cos, -sin, 0, sin, cos, 0) * shift;
  for (int i = 0; i < 8; ++i) transform[i] = static_cast<float>(whole[i] / whole[8]);
}

}  // namespace tf_plugin
