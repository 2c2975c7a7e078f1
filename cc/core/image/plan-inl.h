// Turns a span of coordinates into offsets and weights, on vectors.
#if defined(TF_PLUGIN_CC_CORE_IMAGE_PLAN_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_IMAGE_PLAN_INL_H_
#undef TF_PLUGIN_CC_CORE_IMAGE_PLAN_INL_H_
#else
#define TF_PLUGIN_CC_CORE_IMAGE_PLAN_INL_H_
#endif

#include <algorithm>
#include <cstdint>
#include <limits>

#include "cc/core/image/positions-inl.h"
#include "cc/core/image/sampling.h"
#include "hwy/cache_control.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// A pixel is regular, filled or, where neither, left to SamplePixel. Offsets count elements and
// are zero unless the pixel is regular, so that all of them are safe to read at.
struct SpanPlan {
  HWY_ALIGN int32_t top[kSpan];     // The nearest pixel, or the upper left neighbour.
  HWY_ALIGN int32_t bottom[kSpan];  // The lower left neighbour, or on a whole row perhaps `top`.
  HWY_ALIGN float across[kSpan];
  HWY_ALIGN float down[kSpan];
  uint64_t regular;
  uint64_t filled;
};

// Below this, float32 holds every half pixel and folding a coordinate is exact.
inline constexpr float kPlannedRange = 1 << 22;

// Adding 0.5 itself would round the float just below 0.5 up to 1.
inline constexpr float kAlmostHalf = 0x1.fffffep-2f;

template <class T>
bool CanPlan(const SourceImage<T>& image) {
  return image.height <= kPlannedRange && image.width <= kPlannedRange &&
         image.size() <= std::numeric_limits<int32_t>::max();
}

// In integers, since the address may lie outside the image. A prefetch never faults.
template <class T>
HWY_INLINE void PrefetchAt(const T* pixels, int64_t offset) {
  hwy::Prefetch(
      reinterpret_cast<const char*>(reinterpret_cast<uintptr_t>(pixels) + offset * sizeof(T)));
}

struct AxisPlan {
  hn::Vec<Offsets> index;
  hn::Vec<Floats> fraction;
  hn::Mask<Floats> regular;
  hn::Mask<Floats> inside;  // False where nothing but the fill contributes.
};

HWY_INLINE hn::Vec<Floats> Modulo(hn::Vec<Floats> value, hn::Vec<Floats> period) {
  return hn::Sub(value, hn::Mul(hn::Floor(hn::Div(value, period)), period));
}

HWY_INLINE hn::Vec<Floats> Reflect(hn::Vec<Floats> position, float size) {
  const Floats d;
  const auto period = hn::Set(d, 2 * size);
  const auto distance = Modulo(hn::Abs(position), period);
  const auto shift = hn::IfThenElseZero(hn::Lt(position, hn::Zero(d)), hn::Set(d, 1.0f));
  return hn::Min(hn::Sub(distance, shift),
                 hn::Sub(hn::Add(hn::Set(d, 2 * size - 1), shift), distance));
}

HWY_INLINE hn::Vec<Floats> Mirror(hn::Vec<Floats> position, float size) {
  const auto period = hn::Set(Floats(), std::max(2 * size - 2, 1.0f));
  // The remainder is just below zero where the quotient rounded up.
  const auto distance = hn::Abs(Modulo(hn::Abs(position), period));
  return hn::Min(distance, hn::Sub(period, distance));
}

template <Interpolation kInterpolation, FillMode kMode>
HWY_INLINE AxisPlan PlanAxis(hn::Vec<Floats> position, float size) {
  constexpr bool kNearest = kInterpolation == Interpolation::kNearest;
  const Floats d;
  const Offsets di;
  const auto zero = hn::Zero(d);
  const auto last = hn::Set(d, size - 1);
  AxisPlan plan;

  if constexpr (kMode == FillMode::kConstant) {
    const float margin = kNearest ? 0.5f : 1.0f;
    plan.inside = hn::And(hn::Gt(position, hn::Set(d, -margin)),
                          hn::Lt(position, hn::Set(d, size - 1 + margin)));
    plan.regular = kNearest ? plan.inside : hn::And(hn::Ge(position, zero), hn::Le(position, last));
  } else {
    plan.inside = hn::FirstN(d, kFloatLanes);
    plan.regular = hn::Lt(hn::Abs(position), hn::Set(d, kPlannedRange));
    if constexpr (kMode == FillMode::kReflect) position = Reflect(position, size);
    if constexpr (kMode == FillMode::kMirror) position = Mirror(position, size);
    if constexpr (kMode != FillMode::kWrap) position = hn::Clamp(position, zero, last);
  }

  // The conversions give junk in the lanes that are not regular, which the caller drops.
  if constexpr (kNearest) {
    if constexpr (kMode == FillMode::kWrap) {
      position = Modulo(position, hn::Set(d, size));
      position = hn::IfThenZeroElse(hn::Ge(position, hn::Set(d, size - 0.5f)), position);
    }
    plan.index = hn::ConvertInRangeTo(di, hn::Add(position, hn::Set(d, kAlmostHalf)));
    plan.fraction = zero;
  } else if constexpr (kMode == FillMode::kWrap) {
    const auto whole = hn::Floor(position);
    const auto index = Modulo(whole, hn::Set(d, size));
    plan.index = hn::ConvertInRangeTo(di, index);
    plan.fraction = hn::Sub(position, whole);
    plan.regular = hn::And(plan.regular, hn::Or(hn::Lt(index, last), hn::Eq(plan.fraction, zero)));
  } else {
    plan.index = hn::ConvertInRangeTo(di, position);
    plan.fraction = hn::Sub(position, hn::ConvertTo(d, plan.index));
  }
  return plan;
}

struct PlanGeometry {
  PlanGeometry() = default;
  // `row_stride` is not zero.
  PlanGeometry(int64_t height, int64_t width, int64_t channels, int64_t row_stride,
               int64_t offset_limit)
      : height(height),
        width(width),
        channels(channels),
        row_stride(row_stride),
        offset_limit(offset_limit),
        interior_height(std::min(height, offset_limit / row_stride) - 1) {}

  float height, width;
  int32_t channels, row_stride;
  int32_t offset_limit;   // Reading at this offset or later could run past the image.
  float interior_height;  // Above this, all of the row below lies before `offset_limit`.
};

// Whether all of a vector has neighbours on every side. The fill mode then makes no difference.
HWY_INLINE bool IsInterior(const PlanGeometry& geometry, hn::Vec<Floats> x, hn::Vec<Floats> y) {
  const Floats d;
  const auto before_end = hn::And(hn::Lt(x, hn::Set(d, geometry.width - 1)),
                                  hn::Lt(y, hn::Set(d, geometry.interior_height)));
  return hn::AllTrue(d, hn::And(before_end, hn::Ge(hn::Min(x, y), hn::Zero(d))));
}

// Plans such a vector, at `i`.
template <Interpolation kInterpolation>
HWY_INLINE void PlanInterior(const PlanGeometry& geometry, hn::Vec<Floats> x, hn::Vec<Floats> y,
                             int i, SpanPlan& plan) {
  const Floats d;
  const Offsets di;
  if constexpr (kInterpolation == Interpolation::kNearest) {
    x = hn::Add(x, hn::Set(d, kAlmostHalf));
    y = hn::Add(y, hn::Set(d, kAlmostHalf));
  }
  const auto column = hn::ConvertInRangeTo(di, x), row = hn::ConvertInRangeTo(di, y);
  const auto row_stride = hn::Set(di, geometry.row_stride);
  const auto top =
      hn::Add(hn::Mul(row, row_stride), hn::Mul(column, hn::Set(di, geometry.channels)));
  hn::Store(top, di, plan.top + i);
  if constexpr (kInterpolation == Interpolation::kBilinear) {
    hn::Store(hn::Add(top, row_stride), di, plan.bottom + i);
    hn::Store(hn::Sub(x, hn::ConvertTo(d, column)), d, plan.across + i);
    hn::Store(hn::Sub(y, hn::ConvertTo(d, row)), d, plan.down + i);
  }
}

template <Interpolation kInterpolation, FillMode kMode>
void PlanSpan(const PlanGeometry& shared_geometry, const SpanCoordinates<float>& at, int count,
              SpanPlan& plan) {
  const PlanGeometry geometry = shared_geometry;  // A copy cannot alias the stores below.
  const Floats d;
  const Offsets di;
  const auto row_stride = hn::Set(di, geometry.row_stride);
  constexpr uint64_t kAllLanes = (uint64_t{1} << kFloatLanes) - 1;
  uint64_t irregular = 0, outside = 0;
  for (int i = 0; i < count; i += kFloatLanes) {
    const auto at_x = hn::Load(d, at.x + i), at_y = hn::Load(d, at.y + i);
    if (HWY_LIKELY(IsInterior(geometry, at_x, at_y))) {
      PlanInterior<kInterpolation>(geometry, at_x, at_y, i, plan);
      continue;
    }
    const AxisPlan x = PlanAxis<kInterpolation, kMode>(at_x, geometry.width);
    const AxisPlan y = PlanAxis<kInterpolation, kMode>(at_y, geometry.height);
    const auto top =
        hn::Add(hn::Mul(y.index, row_stride), hn::Mul(x.index, hn::Set(di, geometry.channels)));
    auto regular = hn::RebindMask(di, hn::And(x.regular, y.regular));
    if constexpr (kInterpolation == Interpolation::kBilinear) {
      const auto between_rows = hn::RebindMask(di, hn::Gt(y.fraction, hn::Zero(d)));
      const auto bottom = hn::MaskedAddOr(top, between_rows, top, row_stride);
      regular = hn::And(regular, hn::Lt(bottom, hn::Set(di, geometry.offset_limit)));
      hn::Store(hn::IfThenElseZero(regular, bottom), di, plan.bottom + i);
      hn::Store(hn::IfThenElseZero(hn::RebindMask(d, regular), x.fraction), d, plan.across + i);
      hn::Store(hn::IfThenElseZero(hn::RebindMask(d, regular), y.fraction), d, plan.down + i);
    }
    hn::Store(hn::IfThenElseZero(regular, top), di, plan.top + i);
    irregular |= (hn::BitsFromMask(di, regular) ^ kAllLanes) << i;
    outside |= (hn::BitsFromMask(d, hn::And(x.inside, y.inside)) ^ kAllLanes) << i;
  }
  const uint64_t wanted = ~uint64_t{0} >> (kSpan - count);
  plan.regular = ~irregular & wanted;
  plan.filled = outside & wanted;
}

using SpanPlanner = void (*)(const PlanGeometry&, const SpanCoordinates<float>&, int, SpanPlan&);

template <Interpolation kInterpolation>
SpanPlanner PlannerFor(FillMode mode) {
  switch (mode) {
    case FillMode::kNearest:
      return PlanSpan<kInterpolation, FillMode::kNearest>;
    case FillMode::kReflect:
      return PlanSpan<kInterpolation, FillMode::kReflect>;
    case FillMode::kWrap:
      return PlanSpan<kInterpolation, FillMode::kWrap>;
    case FillMode::kMirror:
      return PlanSpan<kInterpolation, FillMode::kMirror>;
    case FillMode::kConstant:
      break;
  }
  return PlanSpan<kInterpolation, FillMode::kConstant>;
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
