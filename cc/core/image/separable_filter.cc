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

// The line as each tap of the second pass sees it.
template <class T>
std::vector<const T*> ColumnsOf(const PaddedLines<T>& line, const FilterWindow& window) {
  std::vector<const T*> columns(window.across.taps);
  for (int64_t tap = 0; tap < window.across.taps; ++tap) {
    columns[tap] = line.first() + (tap - window.across.before()) * window.channels;
  }
  return columns;
}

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

// Calls `store(low, high, at)` with the rows' sums for each two vectors. It prefetches as above.
template <class From, class Store>
HWY_INLINE void AddRows(const From* const* rows, int64_t taps, int64_t length,
                        const uint8_t* needed_next, const Store& store) {
  const hn::ScalableTag<uint16_t> d;
  constexpr int64_t kLanes = kLanesOf<uint16_t>, kStep = 2 * kLanes;
  const auto load = [&](const From* from) HWY_ATTR {
    const auto stored = hn::LoadU(hn::Rebind<From, decltype(d)>(), from);
    if constexpr (sizeof(From) == 1) {
      return hn::PromoteTo(d, stored);
    } else {
      return stored;
    }
  };
  const auto add = [&](auto count) HWY_ATTR {
    for (int64_t next = 0; next < length; next += kStep) {
      const int64_t at = std::min(next, length - kStep);
      __builtin_prefetch(needed_next + at);
      auto low = load(rows[0] + at), high = load(rows[0] + at + kLanes);
      for (int64_t tap = 1; tap < count; ++tap) {
        low = hn::Add(low, load(rows[tap] + at));
        high = hn::Add(high, load(rows[tap] + at + kLanes));
      }
      store(low, high, at);
    }
  };
  if (taps == 3) return add(std::integral_constant<int, 3>());
  if (taps == 5) return add(std::integral_constant<int, 5>());
  add(taps);
}

// Whether the filter is a mean that 16 bits can sum and divide exactly.
bool IsSmallMean(const SeparableFilter<uint8_t>& filter) {
  const int64_t height = filter.window.down.taps, width = filter.window.across.taps;
  const auto is_flat = [](const float* weights, int64_t taps) {
    return std::count(weights, weights + taps, static_cast<float>(1.0 / taps)) == taps;
  };
  return filter.window.padding != Padding::kConstant && height * width > 1 &&
         height <= 128 / width && is_flat(filter.down, height) && is_flat(filter.across, width);
}

// It gives the bytes that floats would, with twice as many lanes.
void SmallMean(const SeparableFilter<uint8_t>& filter, int64_t begin, int64_t end) {
  const hn::ScalableTag<uint16_t> d;
  const hn::ScalableTag<int16_t> shorts;
  const hn::ScalableTag<uint8_t> bytes;
  const FilterWindow& window = filter.window;
  const int64_t length = PassLength(window), area = window.down.taps * window.across.taps;
  const PaddedLines<uint16_t> line(window, 1);
  const std::vector<const uint16_t*> columns = ColumnsOf(line, window);
  const int shift = 63 - __builtin_clzll(area - 1);
  const uint16_t reciprocal = ((int64_t{1} << (16 + shift)) + area - 1) / area;
  const auto filter_row = [&](const uint8_t** rows, uint8_t* to) HWY_ATTR {
    const auto keep = [=, sums = line.first()](auto low, auto high, int64_t at) HWY_ATTR {
      hn::StoreU(low, d, sums + at);
      hn::StoreU(high, d, sums + at + kLanesOf<uint16_t>);
    };
    const auto mean = [=](auto sum) HWY_ATTR {
      return hn::BitCast(shorts,
                         hn::ShiftRightSame(hn::MulHigh(sum, hn::Set(d, reciprocal)), shift));
    };
    const auto write = [=](auto low, auto high, int64_t at) HWY_ATTR {
      hn::StoreU(hn::OrderedDemote2To(bytes, mean(low), mean(high)), bytes, to + at);
    };
    AddRows(rows, window.down.taps, length, to, keep);
    line.Pad<1>(0);
    AddRows(columns.data(), window.across.taps, length, rows[window.down.taps - 1] + length, write);
  };
  ForEachFilterRow(window, filter.images, filter.output, begin, end, filter_row);
}

template <class T>
void FilterSeparably(const SeparableFilter<T>& filter, int64_t begin, int64_t end) {
  if constexpr (std::is_same_v<T, uint8_t>) {
    if (IsSmallMean(filter)) return SmallMean(filter, begin, end);
  }
  using W = typename SeparableFilter<T>::Weight;
  const FilterWindow& window = filter.window;
  const int64_t length = PassLength(window);
  const PaddedLines<W> line(window, 1);
  const std::vector<const W*> columns = ColumnsOf(line, window);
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
