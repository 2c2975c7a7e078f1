// Samples an image at spans of coordinates: plans them, reads the regular pixels with vectors,
// and finishes the rest one by one.
#if defined(TF_PLUGIN_CC_CORE_IMAGE_INTERPOLATOR_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_IMAGE_INTERPOLATOR_INL_H_
#undef TF_PLUGIN_CC_CORE_IMAGE_INTERPOLATOR_INL_H_
#else
#define TF_PLUGIN_CC_CORE_IMAGE_INTERPOLATOR_INL_H_
#endif

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "cc/core/image/blend-inl.h"
#include "cc/core/image/cubic-inl.h"
#include "cc/core/image/interior-inl.h"
#include "cc/core/image/pixel-inl.h"
#include "cc/core/image/plan-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// kChannels is 0 where known only at run time.
template <class T, int kChannels>
bool CopyNearest(const SourceImage<T>& image, const SpanPlan& plan, int begin, int end, T* out) {
  const int64_t channels = kChannels == 0 ? image.channels : kChannels;
  const T* pixels = image.pixels;
  HWY_UNROLL(4)
  for (int i = begin; i < end; ++i) {
    std::memcpy(static_cast<void*>(out + i * channels), pixels + plan.top[i], channels * sizeof(T));
  }
  return true;
}

template <class T>
class Interpolator {
 public:
  // `image` has at least one channel.
  Interpolator(const SourceImage<T>& image, Interpolation interpolation)
      : image_(image), interpolation_(interpolation) {
    const int64_t channels = image.channels;
    fill_run_pixels_ = std::min<int64_t>(kSpan, kFillRunSize / channels);
    for (int64_t i = 0; i < fill_run_pixels_; ++i) {
      std::copy_n(image.fill, channels, fill_run_ + i * channels);
    }
    if (image.size() == 0 || !CanPlan(image)) return;
    while (2 * prefetch_step_ * channels * sizeof(T) <= kCacheLine) prefetch_step_ *= 2;
    const bool cubic = interpolation == Interpolation::kBicubic;
    const int64_t reach = cubic ? CubicReach(channels) : BlendReach(channels);
    geometry_ = {image.height, image.width, channels, image.row_stride(),
                 std::max<int64_t>(0, image.size() - reach + 1)};
    if (cubic) {
      reader_ = CubicBlenderFor<T>(channels);
      if (reader_ == nullptr) return;
      planner_ =
          image.fill_mode == FillMode::kConstant ? PlanCubicSpan<true> : PlanCubicSpan<false>;
      edge_blender_ = CubicEdgeBlenderFor<T>(channels);
    } else if (interpolation == Interpolation::kNearest) {
      constexpr SpanReader<T> kCopiers[] = {CopyNearest<T, 0>, CopyNearest<T, 1>, CopyNearest<T, 2>,
                                            CopyNearest<T, 3>, CopyNearest<T, 4>};
      planner_ = PlannerFor<Interpolation::kNearest>(image.fill_mode);
      interior_planner_ = PlanInteriorSpan<Interpolation::kNearest>;
      reader_ = kCopiers[channels <= 4 ? channels : 0];
    } else {
      planner_ = PlannerFor<Interpolation::kBilinear>(image.fill_mode);
      interior_planner_ = PlanInteriorSpan<Interpolation::kBilinear>;
      reader_ = BlenderFor<T>(channels);
    }
  }

  const SourceImage<T>& image() const { return image_; }

  // Tells how many elements from each sample later ones will fall. Call it for each output row.
  void ExpectSamplesAt(int64_t lookahead) {
    lookahead_ = lookahead;
    prefetch_phase_ = (prefetch_phase_ + prefetch_step_ / 2 + 1) & (prefetch_step_ - 1);
  }

  void Fill(int64_t count, T* out) const {
    const T* run = fill_run_pixels_ > 0 ? fill_run_ : image_.fill;
    const int64_t run_pixels = std::max<int64_t>(fill_run_pixels_, 1);
    for (int64_t done = 0; done < count; done += run_pixels) {
      std::copy_n(run, std::min(run_pixels, count - done) * image_.channels,
                  out + done * image_.channels);
    }
  }

  // Writes `count` pixels, from 1 to kSpan. `at` is initialised up to a whole vector. The image
  // is not empty.
  HWY_INLINE void Sample(const SpanCoordinates<float>& at, int count, T* out) const {
    uint64_t left = ~uint64_t{0} >> (kSpan - count);
    if (planner_ != nullptr) {
      SpanPlan plan;
      planner_(geometry_, at, count, plan);
      left &= ~(plan.regular | plan.filled);
      if (plan.regular != 0) {
        const int begin = First(plan.regular);
        const int end = kSpan - hwy::Num0BitsAboveMS1Bit_Nonzero64(plan.regular);
        PrefetchAhead(plan, begin, end);
        if (HWY_UNLIKELY(!reader_(image_, plan, begin, end, out))) {
          left |= NonFinitePixels(plan.regular, out);
        }
      }
      FillRuns(plan.filled, out);
      if (left != 0 && edge_blender_ != nullptr)
        left = edge_blender_(image_, reader_, at, left, out);
    }
    for (; left != 0; left &= left - 1) {
      const int i = First(left);
      SamplePixel(image_, interpolation_, at.x[i], at.y[i], out + i * image_.channels);
    }
  }

  // Writes the pixels of the row that are quickest to sample, if any, and returns their columns.
  ColumnRun SampleInterior(const PositionRow& row, T* out_row) const {
    if (interior_planner_ == nullptr || !row.is_affine()) return {0, 0};
    const ColumnRun run = FindInterior(geometry_, row);
    if constexpr (std::is_same_v<T, uint8_t>) {
      if (image_.channels == 1 && interpolation_ == Interpolation::kBilinear) {
        BlendGrayInterior(image_, row, run, lookahead_, out_row);
        return run;
      }
    }
    for (int64_t first = run.begin; first < run.end; first += kSpan) {
      const int count = static_cast<int>(std::min<int64_t>(kSpan, run.end - first));
      SpanPlan plan;
      interior_planner_(geometry_, row, first, count, plan);
      PrefetchAhead(plan, 0, count);
      if (HWY_UNLIKELY(!reader_(image_, plan, 0, count, out_row + first * image_.channels))) {
        return {run.begin, first};
      }
    }
    return run;
  }

  // Gives the fill to each pixel of the row whose position lies in no pixel of the image.
  void FillOutside(const PositionRow& row, T* out_row) const {
    const Floats d;
    const auto within = [&](const float* positions, int64_t size) HWY_ATTR {
      const auto position = hn::Load(d, positions), edge = hn::Set(d, -0.5f);
      return hn::And(hn::Gt(position, edge), hn::Lt(hn::Sub(position, hn::Set(d, size)), edge));
    };
    SpanCoordinates<float> at;
    for (int64_t first = 0; first < row.length(); first += kSpan) {
      const int count = static_cast<int>(std::min<int64_t>(kSpan, row.length() - first));
      row.Load(first, count, at);
      uint64_t inside = 0;
      for (int i = 0; i < count; i += kFloatLanes) {
        const auto both = hn::And(within(at.x + i, image_.width), within(at.y + i, image_.height));
        inside |= hn::BitsFromMask(d, both) << i;
      }
      FillRuns(~inside & (~uint64_t{0} >> (kSpan - count)), out_row + first * image_.channels);
    }
  }

 private:
  static constexpr size_t kCacheLine = 64;
  static constexpr int64_t kFillRunSize = 4 * kSpan;

  static HWY_INLINE int First(uint64_t pixels) {
    return hwy::Num0BitsBelowLS1Bit_Nonzero64(pixels);
  }

  // Hardware prefetchers cannot follow a path that cuts across the image's rows.
  HWY_INLINE void PrefetchAhead(const SpanPlan& plan, int begin, int end) const {
    for (int i = begin + prefetch_phase_; i < end; i += prefetch_step_) {
      PrefetchAt(image_.pixels, plan.top[i] + lookahead_);
    }
  }

  HWY_INLINE void FillRuns(uint64_t pixels, T* out) const {
    while (pixels != 0) {
      // Adding the lowest bit carries through the first run and clears it.
      const uint64_t rest = pixels & (pixels + (pixels & -pixels));
      Fill(hwy::PopCount(pixels ^ rest), out + First(pixels) * image_.channels);
      pixels = rest;
    }
  }

  uint64_t NonFinitePixels(uint64_t pixels, const T* out) const {
    uint64_t found = 0;
    for (; pixels != 0; pixels &= pixels - 1) {
      const T* pixel = out + First(pixels) * image_.channels;
      for (int64_t c = 0; c < image_.channels; ++c) {
        if (!std::isfinite(Widen(pixel[c]))) found |= pixels & -pixels;
      }
    }
    return found;
  }

  SourceImage<T> image_;
  Interpolation interpolation_;
  PlanGeometry geometry_ = {};
  SpanPlanner planner_ = nullptr;  // Stays null where there is no vector code.
  InteriorPlanner interior_planner_ = nullptr;
  SpanReader<T> reader_ = nullptr;
  EdgeBlender<T> edge_blender_ = nullptr;
  int64_t lookahead_ = 0;
  int prefetch_step_ = 1, prefetch_phase_ = 0;
  int64_t fill_run_pixels_;
  T fill_run_[kFillRunSize];
};

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
