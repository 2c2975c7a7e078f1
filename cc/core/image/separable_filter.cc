#include "cc/core/image/separable_filter.h"

#include <algorithm>
#include <numeric>
#include <type_traits>
#include <vector>

#include "cc/core/image/filter_rows.h"
#include "cc/core/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/core/image/separable_filter.cc"
#include "hwy/foreach_target.h"

#include "cc/core/simd/vectors-inl.h"
#include "cc/core/simd/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace {

template <class D, class T>
HWY_INLINE void StoreFour(const hn::Vec<D> (&sums)[4], D d, T* to) {
  if constexpr (std::is_same_v<T, uint8_t>) {
    const hn::RebindToSigned<D> integers;
    const hn::Repartition<int16_t, D> shorts;
    const hn::Repartition<uint8_t, D> bytes;
    const auto pair = [&](int i) HWY_ATTR {
      return hn::OrderedDemote2To(shorts, hn::ConvertInRangeTo(integers, sums[i]),
                                  hn::ConvertInRangeTo(integers, sums[i + 1]));
    };
    hn::StoreU(hn::OrderedDemote2To(bytes, pair(0), pair(2)), bytes, to);
  } else {
    for (int i = 0; i < 4; ++i) hn::StoreU(sums[i], d, to + i * hn::Lanes(d));
  }
}

// Writes `start` plus the weighted rows, and meanwhile fetches as many elements from `needed_next`.
// Any `kTaps` but 0 is the number of taps, whose weights and rows then stay in registers.
template <int kTaps, class W, class From, class To, class Next>
HWY_INLINE void SumTaps(const From* const* HWY_RESTRICT rows, const W* HWY_RESTRICT weights,
                        int64_t taps, W start, int64_t length, To* HWY_RESTRICT to,
                        const Next* needed_next) {
  const hn::ScalableTag<W> d;
  constexpr int64_t kLanes = kLanesOf<W>, kStep = 4 * kLanes;
  static_assert(kStep <= kLongestFilterStep);
  for (int64_t next = 0; next < length; next += kStep) {
    const int64_t at = std::min(next, length - kStep);
    Prefetch(needed_next + at, kStep);
    hn::Vec<decltype(d)> sums[4];
    for (auto& sum : sums) sum = hn::Set(d, start);
    for (int64_t tap = 0; tap < (kTaps ? kTaps : taps); ++tap) {
      const auto weight = hn::Set(d, weights[tap]);
      for (int i = 0; i < 4; ++i) {
        sums[i] = hn::MulAdd(LoadWide(d, rows[tap] + at + i * kLanes), weight, sums[i]);
      }
    }
    StoreFour(sums, d, to + at);
  }
}

template <class W, class From, class To, class Next>
HWY_NOINLINE void SumRows(const From* const* HWY_RESTRICT rows, const W* HWY_RESTRICT weights,
                          int64_t taps, W start, int64_t length, To* HWY_RESTRICT to,
                          const Next* needed_next) {
  if (taps == 3) return SumTaps<3>(rows, weights, taps, start, length, to, needed_next);
  if (taps == 5) return SumTaps<5>(rows, weights, taps, start, length, to, needed_next);
  SumTaps<0>(rows, weights, taps, start, length, to, needed_next);
}

template <class T>
void FilterSeparably(const SeparableFilter<T>& filter, int64_t begin, int64_t end) {
  using W = typename SeparableFilter<T>::Weight;
  const FilterWindow& window = filter.window;
  const int64_t length = PassLength(window);
  const PaddedLines<W> line(window, 1);
  std::vector<const W*> columns(window.across.taps);
  for (int64_t tap = 0; tap < window.across.taps; ++tap) {
    columns[tap] = line.first() + (tap - window.across.before()) * window.channels;
  }
  const W column_of_fill =
      filter.fill * std::accumulate(filter.down, filter.down + window.down.taps, 0.0);
  // The most that rounding can take from a mean of bytes. Without it, flat regions would darken.
  const W slack = std::is_integral_v<T> ? (window.down.taps + window.across.taps + 8) * 0x1p-17 : 0;
  std::vector<W> weights(window.down.taps);

  ForEachFilterRow(window, filter.images, filter.output, begin, end, [&](const T** rows, T* to) {
    int64_t inside = 0;
    W outside = 0;
    for (int64_t tap = 0; tap < window.down.taps; ++tap) {
      if (rows[tap]) {
        rows[inside] = rows[tap];
        weights[inside++] = filter.down[tap];
      } else {
        outside += filter.down[tap] * filter.fill;
      }
    }
    // Each pass fetches what the other will need from memory.
    SumRows(rows, weights.data(), inside, outside, length, line.first(), to);
    line.template Pad<1>(column_of_fill);
    SumRows(columns.data(), filter.across, window.across.taps, slack, length, to,
            rows[inside - 1] + length);
  });
}

}  // namespace
}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_plugin {

template <class T>
void SeparableFilter<T>::Run(int64_t begin, int64_t end, InstructionSet instruction_set) const {
  TF_PLUGIN_DISPATCH(instruction_set, FilterSeparably<T>)(*this, begin, end);
}

template struct SeparableFilter<uint8_t>;
template struct SeparableFilter<float>;
template struct SeparableFilter<double>;

}  // namespace tf_plugin
#endif
