// Which pixels along one axis a position reads, and their weights. Positions are finite and axes
// are not empty. The CUDA kernels compile this file too.
#ifndef TF_PLUGIN_CC_CORE_IMAGE_AXIS_H_
#define TF_PLUGIN_CC_CORE_IMAGE_AXIS_H_

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "cc/core/image/sampling.h"
#include "cc/core/runtime/inline.h"

namespace tf_plugin {

inline constexpr int64_t kFillIndex = -1;

// The exact remainder, with the sign of `position`.
TF_PLUGIN_INLINE double Remainder(double position, double period) {
  return std::abs(position) < period ? position : std::fmod(position, period);
}

// For the wrap, reflect and mirror modes.
TF_PLUGIN_INLINE int64_t Period(int64_t size, FillMode mode) {
  if (mode == FillMode::kMirror) return std::max<int64_t>(2 * size - 2, 1);
  return mode == FillMode::kWrap ? size : 2 * size;
}

// A position within [0, size - 1] that shows the same as `position`, found without rounding.
// The constant and wrap modes have none, and get `position` back.
TF_PLUGIN_INLINE double Fold(double position, int64_t size, FillMode mode) {
  if (mode == FillMode::kConstant || mode == FillMode::kWrap) return position;
  if (mode != FillMode::kNearest) {
    const double period = Period(size, mode), repeated_edge = mode == FillMode::kReflect;
    position = Remainder(position, period);
    if (position < 0) position = -repeated_edge - position;
    position = std::min(position, period - repeated_edge - position);
  }
  return std::clamp(position, 0.0, size - 1.0);
}

TF_PLUGIN_INLINE int64_t NearestIndex(double position, int64_t size, FillMode mode) {
  if (mode == FillMode::kConstant && !(position > -0.5 && position < size - 0.5)) return kFillIndex;
  if (mode == FillMode::kWrap) {
    position = Remainder(position, size);
    // The sum is rounded to float32, so that ties fall as they do in the stock op.
    if (position < 0) position = static_cast<float>(position + size);
  }
  const int64_t index = static_cast<int64_t>(Fold(position, size, mode) + 0.5);
  return index == size ? 0 : index;
}

// The pixel that stands at `index` once the image is extended without end.
TF_PLUGIN_INLINE int64_t Extend(int64_t index, int64_t size, FillMode mode) {
  if (TF_PLUGIN_LIKELY(index >= 0 && index < size)) return index;
  if (mode == FillMode::kConstant) return kFillIndex;
  if (mode == FillMode::kNearest) return index < 0 ? 0 : size - 1;
  const int64_t period = Period(size, mode);
  while (index < 0) index += period;  // Callers stay within a few periods.
  while (index >= period) index -= period;
  return index < size ? index : period - index - (mode == FillMode::kReflect);
}

template <class Real>
struct Taps {
  int count;
  Real fraction;
  int64_t index[4];
  Real weight[4];
  Real slope[4];  // Each weight's derivative by the position; right-handed at a whole pixel.
};

// The taps of a bilinear or bicubic sample that lies a fraction `f` past pixel `whole`.
template <class Real>
TF_PLUGIN_INLINE Taps<Real> TapsAround(int64_t whole, Real f, Interpolation interpolation) {
  if (interpolation == Interpolation::kBilinear) {
    return {2, f, {whole, whole + 1}, {1 - f, f}, {-1, 1}};
  }
  const Real g = 1 - f, half = 0.5;
  return {4,
          f,
          {whole - 1, whole, whole + 1, whole + 2},
          {-half * f * g * g, half * g * (1 + g * (4 - 3 * g)), half * f * (1 + f * (4 - 3 * f)),
           -half * g * f * f},
          {half * g * (3 * f - 1), half * f * (9 * f - 10), -half * g * (9 * g - 10),
           -half * f * (3 * g - 1)}};
}

template <class Real>
TF_PLUGIN_INLINE Taps<Real> FindTaps(double position, int64_t size, Interpolation interpolation,
                                     FillMode mode) {
  if (interpolation == Interpolation::kNearest) {
    return {1, 0, {NearestIndex(position, size, mode)}, {1}, {0}};
  }
  const bool periodic = mode != FillMode::kConstant && mode != FillMode::kNearest;
  position =
      periodic ? Remainder(position, Period(size, mode)) : std::clamp(position, -4.0, size + 2.0);
  int64_t whole = static_cast<int64_t>(position);
  whole -= position < whole;
  Taps<Real> taps = TapsAround(whole, static_cast<Real>(position - whole), interpolation);
  taps.index[0] = Extend(taps.index[0], size, mode);
  taps.index[1] = Extend(taps.index[1], size, mode);
  if (interpolation == Interpolation::kBicubic) {
    taps.index[2] = Extend(taps.index[2], size, mode);
    taps.index[3] = Extend(taps.index[3], size, mode);
  }
  return taps;
}

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_IMAGE_AXIS_H_
