#include "cc/core/image/rank_filter.h"

#include <algorithm>
#include <type_traits>
#include <vector>

#include "cc/core/image/filter_rows.h"
#include "cc/core/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/core/image/rank_filter.cc"
#include "hwy/foreach_target.h"

#include "cc/core/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace {

// Pixels are compared as signed integers that have the same order. Those are quicker than floats,
// and treat NaN and the two zeros alike on every processor.
template <class T>
using Key = hwy::MakeSigned<T>;
template <class T>
using Keys = hn::ScalableTag<Key<T>>;

// Makes the bits of floats rise with their values, or undoes that.
template <class D>
HWY_INLINE hn::Vec<D> FlipNegatives(D d, hn::Vec<D> bits) {
  return hn::Xor(bits, hn::AndNot(hn::SignBit(d), hn::BroadcastSignBit(bits)));
}

// What is then subtracted, with wrapping. It makes the least key that of 0 or of minus infinity.
// The NaNs that have a sign wrap around to the top.
template <class T>
HWY_INLINE hn::Vec<Keys<T>> Origin() {
  if constexpr (std::is_floating_point_v<T>) return hn::Set(Keys<T>(), hwy::MantissaMask<T>());
  return std::is_signed_v<T> ? hn::Zero(Keys<T>()) : hn::SignBit(Keys<T>());
}

template <class T>
HWY_INLINE hn::Vec<Keys<T>> LoadKeys(const T* from) {
  auto bits = hn::BitCast(Keys<T>(), hn::LoadU(hn::ScalableTag<T>(), from));
  if constexpr (std::is_floating_point_v<T>) bits = FlipNegatives(Keys<T>(), bits);
  return hn::Sub(bits, Origin<T>());
}

template <class T>
HWY_INLINE void StorePixels(hn::Vec<Keys<T>> keys, T* to) {
  const hn::ScalableTag<T> d;
  auto bits = hn::Add(keys, Origin<T>());
  if constexpr (std::is_floating_point_v<T>) bits = FlipNegatives(Keys<T>(), bits);
  hn::StoreU(hn::BitCast(d, bits), d, to);
}

template <class V>
HWY_INLINE void Order(V& low, V& high) {
  const V least = hn::Min(low, high);
  high = hn::Max(low, high);
  low = least;
}

// Sorting networks. The compiler drops the steps whose results are not used.
template <class V>
HWY_INLINE void Sort(V (&v)[3]) {
  Order(v[0], v[2]), Order(v[0], v[1]), Order(v[1], v[2]);
}

template <class V>
HWY_INLINE void Sort(V (&v)[5]) {
  Order(v[0], v[3]), Order(v[1], v[4]), Order(v[0], v[2]), Order(v[1], v[3]), Order(v[0], v[1]);
  Order(v[2], v[4]), Order(v[1], v[2]), Order(v[3], v[4]), Order(v[2], v[3]);
}

template <int kSide, class V>
HWY_INLINE V Median(V (&v)[kSide]) {
  Sort(v);
  return v[kSide / 2];
}

// For a square whose columns and rows are sorted. Only the diagonals that run against both orders,
// through the middle or next to it, can hold the median (Kolte, Smith and Su, 1999).
template <class V>
HWY_INLINE V MedianOfSorted(const V (&v)[3][3]) {
  V diagonal[] = {v[0][2], v[1][1], v[2][0]};
  return Median(diagonal);
}

template <class V>
HWY_INLINE V MedianOfSorted(const V (&v)[5][5]) {
  V diagonal[] = {v[0][4], v[1][3], v[2][2], v[3][1], v[4][0]};
  V candidates[] = {hn::Max(hn::Max(v[0][3], v[1][2]), hn::Max(v[2][1], v[3][0])), Median(diagonal),
                    hn::Min(hn::Min(v[1][4], v[2][3]), hn::Min(v[3][2], v[4][1]))};
  return Median(candidates);
}

// Each column is sorted once, for all of the windows that hold it.
template <int kSide, class T>
HWY_NOINLINE void MedianRow(const T* const* rows, const PaddedLines<Key<T>>& lines, Key<T> fill,
                            const std::vector<int64_t>& offsets, int64_t length, T* to) {
  const Keys<T> d;
  constexpr int64_t kStep = kLanesOf<T>;
  // In local arrays, which no store can change, the addresses stay in registers.
  const T* sources[kSide];
  Key<T>* taps[kSide][kSide];
  for (int i = 0; i < kSide; ++i) {
    sources[i] = rows[i];
    for (int j = 0; j < kSide; ++j) taps[i][j] = lines.first() + offsets[i * kSide + j];
  }
  for (int64_t next = 0; next < length; next += kStep) {
    const int64_t at = std::min(next, length - kStep);
    __builtin_prefetch(to + at);
    hn::Vec<Keys<T>> column[kSide];
    for (int i = 0; i < kSide; ++i) column[i] = LoadKeys(sources[i] + at);
    Sort(column);
    for (int i = 0; i < kSide; ++i) hn::StoreU(column[i], d, taps[i][kSide / 2] + at);
  }
  lines.template Pad<kSide>(fill);
  const T* const needed_next = rows[kSide - 1] + length;
  for (int64_t next = 0; next < length; next += kStep) {
    const int64_t at = std::min(next, length - kStep);
    __builtin_prefetch(needed_next + at);
    hn::Vec<Keys<T>> square[kSide][kSide];
#pragma GCC unroll 5
    for (int i = 0; i < kSide; ++i) {
      for (int j = 0; j < kSide; ++j) square[i][j] = hn::LoadU(d, taps[i][j] + at);
      Sort(square[i]);
    }
    StorePixels(MedianOfSorted(square), to + at);
  }
}

// The lanes in which at least `least` of the keys at `corner + offsets` are below `bound`.
template <class D>
HWY_INLINE auto EnoughAreBelow(D d, const hn::TFromD<D>* corner,
                               const std::vector<int64_t>& offsets, hn::Vec<D> bound,
                               int64_t least) {
  // The count has two digits in base 256, so that lanes of bytes can hold it.
  const hn::RebindToUnsigned<D> du;
  auto high = hn::Zero(du), low = hn::Zero(du);
  for (size_t begin = 0; begin < offsets.size(); begin += 255) {
    const size_t end = std::min(begin + 255, offsets.size());
    const auto before = low;
#pragma GCC unroll 4
    for (size_t i = begin; i < end; ++i) {
      const auto is_below = hn::Lt(hn::LoadU(d, corner + offsets[i]), bound);
      low = hn::Sub(low, hn::BitCast(du, hn::VecFromMask(d, is_below)));
    }
    low = hn::And(low, hn::Set(du, 255));
    high = hn::Sub(high, hn::VecFromMask(du, hn::Lt(low, before)));
  }
  const auto least_high = hn::Set(du, least / 256);
  return hn::RebindMask(
      d, hn::Or(hn::Gt(high, least_high),
                hn::And(hn::Eq(high, least_high), hn::Ge(low, hn::Set(du, least % 256)))));
}

// Finds each result bit by bit: it is the largest key that has at most `rank` keys below it.
template <class T>
HWY_NOINLINE void RankRow(const T* const* rows, const PaddedLines<Key<T>>& lines, Key<T> fill,
                          const RankFilter<T>& filter, const std::vector<int64_t>& offsets, T* to) {
  const Keys<T> d;
  const hn::RebindToUnsigned<Keys<T>> du;
  constexpr int64_t kStep = kLanesOf<T>;
  const int64_t length = PassLength(filter.window);
  for (int64_t i = 0; i < filter.window.down.taps; ++i) {
    for (int64_t next = 0; next < length; next += kStep) {
      const int64_t at = std::min(next, length - kStep);
      hn::StoreU(LoadKeys(rows[i] + at), d, lines.first() + i * lines.stride() + at);
    }
  }
  lines.template Pad<0>(fill);
  for (int64_t next = 0; next < filter.window.row_size(); next += kStep) {
    const int64_t at = std::min(next, length - kStep);
    auto found = hn::SignBit(d);
    for (int bit = 8 * sizeof(T) - 1; bit >= 0; --bit) {
      const auto tried = hn::Xor(found, hn::BitCast(d, hn::Set(du, uint64_t{1} << bit)));
      const auto is_too_large =
          EnoughAreBelow(d, lines.first() + at, offsets, tried, filter.rank + 1);
      found = hn::IfThenElse(is_too_large, found, tried);
    }
    StorePixels(found, to + at);
  }
}

template <class T>
void FilterByRank(const RankFilter<T>& filter, int64_t begin, int64_t end) {
  static_assert(kLanesOf<T> <= kLongestFilterStep);
  const FilterWindow& window = filter.window;
  const int64_t height = window.down.taps, width = window.across.taps, length = PassLength(window);
  const int64_t median_side = height == width && filter.rank == height * width / 2 ? height : 0;
  const PaddedLines<Key<T>> lines(window, height);
  const std::vector<T> fills(window.padding == Padding::kConstant ? length : kLanesOf<T>,
                             filter.fill);
  const Key<T> fill = hn::GetLane(LoadKeys(fills.data()));
  std::vector<int64_t> offsets;
  for (int64_t i = 0; i < height * width; ++i) {
    const int64_t x = i % width - window.across.before();
    offsets.push_back(i / width * lines.stride() + x * window.channels);
  }
  ForEachFilterRow(window, filter.images, filter.output, begin, end, [&](const T** rows, T* to) {
    std::replace<const T**, const T*>(rows, rows + height, nullptr, fills.data());
    if (median_side == 3) return MedianRow<3>(rows, lines, fill, offsets, length, to);
    if (median_side == 5) return MedianRow<5>(rows, lines, fill, offsets, length, to);
    RankRow(rows, lines, fill, filter, offsets, to);
  });
}

}  // namespace
}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_plugin {

template <class T>
void RankFilter<T>::Run(int64_t begin, int64_t end, InstructionSet instruction_set) const {
  TF_PLUGIN_DISPATCH(instruction_set, FilterByRank<T>)(*this, begin, end);
}

template struct RankFilter<uint8_t>;
template struct RankFilter<int64_t>;
template struct RankFilter<float>;
template struct RankFilter<double>;

}  // namespace tf_plugin
#endif
