// The run of a row whose pixels have neighbours on every side. Most pixels are in such a run, and
// they need none of PlanSpan's tests.
#if defined(TF_PLUGIN_CC_CORE_IMAGE_INTERIOR_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_IMAGE_INTERIOR_INL_H_
#undef TF_PLUGIN_CC_CORE_IMAGE_INTERIOR_INL_H_
#else
#define TF_PLUGIN_CC_CORE_IMAGE_INTERIOR_INL_H_
#endif

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "cc/core/image/blend-inl.h"
#include "cc/core/image/plan-inl.h"
#include "cc/core/image/positions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// The columns [begin, end), which are whole vectors.
struct ColumnRun {
  int64_t begin, end;
};

// Along an affine row each coordinate only rises or only falls, rounding included. So all that
// lies between two interior vectors is interior.
HWY_INLINE ColumnRun FindInterior(const PlanGeometry& geometry, const PositionRow& row) {
  const RowProjection projection = row.projection();
  const auto is_interior = [&](int64_t column) HWY_ATTR {
    const auto x = ColumnsFrom(column);
    return IsInterior(geometry, projection.AffineX(x), projection.AffineY(x));
  };
  ColumnRun run = {0, row.length() - row.length() % kFloatLanes};
  while (run.begin < run.end && !is_interior(run.begin)) run.begin += kFloatLanes;
  while (run.begin < run.end && !is_interior(run.end - kFloatLanes)) run.end -= kFloatLanes;
  return run;
}

// Plans `count` pixels of such a run, from column `first`.
template <Interpolation kInterpolation>
void PlanInteriorSpan(const PlanGeometry& shared_geometry, const PositionRow& row, int64_t first,
                      int count, SpanPlan& plan) {
  const PlanGeometry geometry = shared_geometry;  // A copy cannot alias the stores below.
  const RowProjection projection = row.projection();
  auto x = ColumnsFrom(first);
  for (int i = 0; i < count; i += kFloatLanes) {
    PlanInterior<kInterpolation>(geometry, projection.AffineX(x), projection.AffineY(x), i, plan);
    x = hn::Add(x, hn::Set(Floats(), kFloatLanes));
  }
}

using InteriorPlanner = void (*)(const PlanGeometry&, const PositionRow&, int64_t, int, SpanPlan&);

// The two bytes at each offset from `upper`, and then those from `lower`, to fill a vector.
template <class D>
HWY_INLINE hn::Vec<D> LoadBytePairs(D d, const uint8_t* upper, const uint8_t* lower,
                                    const int32_t* offsets) {
  if constexpr (hn::MaxLanes(D()) == 8) {
    auto pairs = hn::Zero(d);
    HWY_UNROLL(8)
    for (int lane = 0; lane < 8; ++lane) {
      uint16_t pair;
      std::memcpy(&pair, (lane % 2 == 0 ? upper : lower) + offsets[lane / 2], 2);
      pairs = hn::InsertLane(pairs, lane, pair);
    }
    return pairs;
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, LoadBytePairs(half, upper, lower, offsets + hn::MaxLanes(half) / 2),
                       LoadBytePairs(half, upper, lower, offsets));
  }
}

// Blends the run for uint8 with one channel, where a SpanPlan would cost as much as the blending.
// A pixel's four neighbours share one lane.
inline void BlendGrayInterior(const SourceImage<uint8_t>& image, const PositionRow& row,
                              ColumnRun run, int64_t lookahead, uint8_t* out_row) {
  constexpr int64_t kAtOnce = 4 * kSpan;
  const Floats d;
  const Offsets di;
  const RowProjection projection = row.projection();
  const uint8_t *upper = image.pixels, *lower = upper + image.width;
  const auto width = hn::Set(di, image.width);
  const auto bias = hn::Set(d, image.rounding_bias);
  HWY_ALIGN int32_t offsets[kAtOnce];
  HWY_ALIGN float across[kAtOnce];
  HWY_ALIGN float down[kAtOnce];
  for (int64_t first = run.begin; first < run.end; first += kAtOnce) {
    const int64_t count = std::min(kAtOnce, run.end - first);
    auto columns = ColumnsFrom(first);
    for (int64_t i = 0; i < count; i += kFloatLanes) {
      const auto x = projection.AffineX(columns), y = projection.AffineY(columns);
      const auto left = hn::ConvertInRangeTo(di, x), top = hn::ConvertInRangeTo(di, y);
      hn::Store(hn::Add(hn::Mul(top, width), left), di, offsets + i);
      hn::Store(hn::Sub(x, hn::ConvertTo(d, left)), d, across + i);
      hn::Store(hn::Sub(y, hn::ConvertTo(d, top)), d, down + i);
      columns = hn::Add(columns, hn::Set(d, kFloatLanes));
    }
    for (int64_t i = 0; i < count; i += kFloatLanes) {
      PrefetchAt(upper, lookahead + offsets[i]);
      const auto four = hn::BitCast(
          Words(), LoadBytePairs(hn::Repartition<uint16_t, Words>(), upper, lower, offsets + i));
      const auto blend =
          Bilinear(ByteAsFloat<0>(four), ByteAsFloat<1>(four), ByteAsFloat<2>(four),
                   ByteAsFloat<3>(four), hn::Load(d, across + i), hn::Load(d, down + i));
      StorePacked<1>(hn::ConvertInRangeTo(di, hn::Add(blend, bias)), out_row + first + i);
    }
  }
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
