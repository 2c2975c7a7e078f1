// Blends the values of neighbouring pixels. The CUDA kernels compile this file too.
#ifndef TF_PLUGIN_CC_CORE_IMAGE_INTERPOLATE_H_
#define TF_PLUGIN_CC_CORE_IMAGE_INTERPOLATE_H_

#include <cmath>
#include <limits>

#include "cc/core/image/axis.h"
#include "cc/core/runtime/inline.h"

namespace tf_plugin {

// This form is exact where a equals b, so flat regions keep their value.
template <class Real>
TF_PLUGIN_INLINE Real Interpolate(Real a, Real b, Real fraction) {
  const Real blend = a + fraction * (b - a);
  if (TF_PLUGIN_LIKELY(std::isfinite(blend))) return blend;
  if (fraction == 0) return a;
  const bool overflowed = std::isfinite(a) && std::isfinite(b);
  return overflowed ? (1 - fraction) * a + fraction * b : a + b;
}

// Catmull-Rom, as changes to the second value so that flat regions and whole pixels are exact.
template <class Real>
TF_PLUGIN_INLINE Real InterpolateCubic(const Real (&values)[4], const Taps<Real>& taps) {
  if (taps.fraction == 0) return values[1];
  return values[1] +
         ((taps.weight[0] * (values[0] - values[1]) + taps.weight[2] * (values[2] - values[1])) +
          taps.weight[3] * (values[3] - values[1]));
}

// Rounds and saturates. `anchor` is the pixel that the blend started from.
template <class T, class Real>
TF_PLUGIN_INLINE T ToIntegerPixel(Real blend, T anchor, float rounding_bias) {
  // Beyond 2^53 float64 rounds, which must not change whole pixels and flat regions.
  if (blend == static_cast<Real>(anchor)) return anchor;
  blend += std::copysign(static_cast<Real>(rounding_bias), blend);
  using Limits = std::numeric_limits<T>;
  if (blend <= static_cast<Real>(Limits::min())) return Limits::min();
  if (blend >= static_cast<Real>(Limits::max())) return Limits::max();
  return static_cast<T>(blend);
}

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_IMAGE_INTERPOLATE_H_
