// Matrix products whose rows may lie anywhere, so that nothing is gathered or scattered first.
// Each result is summed in one fixed order, however the rows and columns are shared out.
#if defined(TF_PLUGIN_CC_CORE_SIMD_MATMUL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_SIMD_MATMUL_INL_H_
#undef TF_PLUGIN_CC_CORE_SIMD_MATMUL_INL_H_
#else
#define TF_PLUGIN_CC_CORE_SIMD_MATMUL_INL_H_
#endif

#include <algorithm>
#include <cstdint>

#include "cc/core/runtime/buffer.h"
#include "cc/core/simd/vectors-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// A tile of sums fills the registers: 12 of 16, or 24 of 32.
constexpr bool kManyRegisters = HWY_TARGET == HWY_AVX3 || (HWY_TARGET & HWY_ALL_NEON) != 0;
constexpr int kTileRows = kManyRegisters ? 6 : 4;
constexpr int kTileVectors = kManyRegisters ? 4 : 3;
// A panel is a strip of the right-hand matrix, one tile wide. This much of it stays in L1.
constexpr int64_t kPanelDepth = 160;
template <class T>
constexpr int64_t kPanelWidth = kTileVectors * kLanesOf<T>;

// Element (row, k) of a left-hand matrix that is a list of rows,
template <class T>
struct ByRows {
  HWY_INLINE T At(int64_t row, int64_t k) const { return rows[row][first_k + k]; }
  HWY_INLINE ByRows From(int64_t row) const { return {rows + row, first_k}; }
  const T* const* rows;
  int64_t first_k;
};

// or laid out in tiles: for each k, that element of each of the tile's rows.
template <class T>
struct ByTiles {
  // An odd number of cache lines, so that the tiles spread over the cache's sets.
  static constexpr int64_t kStride =
      (kPanelDepth * kTileRows * sizeof(T) / 64 | 1) * 64 / sizeof(T);
  HWY_INLINE T At(int64_t row, int64_t k) const { return tiles[k * kTileRows + row]; }
  HWY_INLINE ByTiles From(int64_t row) const {
    return {tiles + row / kTileRows * kStride + row % kTileRows};
  }
  const T* tiles;
};

// Where sums go. A first product replaces what is there, which spares a pass to clear it.
template <class T>
struct Destination {
  HWY_INLINE Destination From(int64_t row) const { return {rows + row, column, width, replace}; }
  T* const* rows;
  int64_t column, width;
  bool replace;
};

// out[r][c] += sum over k of left(r, k) * panel[k][c].
template <int kRows, int kVectors, class T, class Left>
HWY_INLINE void AddTile(Left left, const T* panel, int64_t depth, Destination<T> out) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = kLanesOf<T>;
  hn::Vec<decltype(d)> sums[kRows][kVectors];
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      sums[r][v] = hn::Zero(d);
      __builtin_prefetch(out.rows[r] + out.column + v * kLanes);
    }
  }
#pragma GCC unroll 2
  for (int64_t k = 0; k < depth; ++k, panel += kPanelWidth<T>) {
    hn::Vec<decltype(d)> right[kVectors];
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) right[v] = hn::Load(d, panel + v * kLanes);
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const auto factor = hn::Set(d, left.At(r, k));
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(factor, right[v], sums[r][v]);
    }
  }
  const int64_t last = out.width - (kVectors - 1) * kLanes;
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      T* const to = out.rows[r] + out.column + v * kLanes;
      if (v < kVectors - 1 || last == kLanes) {
        hn::StoreU(out.replace ? sums[r][v] : hn::Add(hn::LoadU(d, to), sums[r][v]), d, to);
      } else {
        hn::StoreN(out.replace ? sums[r][v] : hn::Add(hn::LoadN(d, to, last), sums[r][v]), d, to,
                   last);
      }
    }
  }
}

// The same for any number of rows, in the largest tiles that fit.
template <int kRows = kTileRows, int kVectors = kTileVectors, class T, class Left>
HWY_NOINLINE void AddPanel(Left left, int64_t rows, const T* panel, int64_t depth,
                           Destination<T> out) {
  if constexpr (kRows == kTileRows && kVectors > 1) {
    if (out.width <= (kVectors - 1) * kLanesOf<T>) {
      return AddPanel<kRows, kVectors - 1>(left, rows, panel, depth, out);
    }
  }
  int64_t row = 0;
  for (; row + kRows <= rows; row += kRows) {
    AddTile<kRows, kVectors>(left.From(row), panel, depth, out.From(row));
  }
  if constexpr (kRows > 1) {
    if (row < rows) {
      AddPanel<kRows - 1, kVectors>(left.From(row), rows - row, panel, depth, out.From(row));
    }
  }
}

template <class T>
HWY_INLINE void CopyPanelRow(const T* from, int64_t width, T* to) {
  const hn::ScalableTag<T> d;
  if (width == kPanelWidth<T>) {
    for (int64_t at = 0; at < kPanelWidth<T>; at += kLanesOf<T>) {
      hn::Store(hn::LoadU(d, from + at), d, to + at);
    }
  } else {
    // No tile reads the vectors beyond these, and the last is filled up with zeros.
    ForEachVector<T>(width, [&](auto v) HWY_ATTR { hn::Store(v.Load(from), d, to + v.at); });
  }
}

// A right-hand matrix, laid out in panels.
template <class T>
class PackedMatrix {
 public:
  PackedMatrix() = default;

  // It is ready once `Pack` has been called for each panel.
  PackedMatrix(int64_t depth, int64_t columns)
      : depth_(depth), columns_(columns), panels_(hwy::RoundUpTo(columns, kWidth) * depth) {}

  int64_t depth() const { return depth_; }
  int64_t panels() const { return hwy::DivCeil(columns_, kWidth); }

  // Element (k, c) is at matrix[k * stride + c], or if `transposed` at matrix[c * stride + k].
  void Pack(int64_t index, const T* matrix, int64_t stride, bool transposed) const {
    constexpr int64_t kAhead = 8;
    const int64_t column = index * kWidth, width = std::min(kWidth, columns_ - column);
    T* const panel = panels_.data() + column * depth_;
    if (transposed) return Transpose(matrix + column * stride, stride, width, panel);
    for (int64_t k = 0; k < depth_; ++k) {
      if (k + kAhead < depth_) Prefetch(matrix + (k + kAhead) * stride + column, width);
      CopyPanelRow(matrix + k * stride + column, width, panel + k * kWidth);
    }
  }

  // out[r] += rows[r] times this matrix, or with `replace`, out[r] = that product. It is quickest
  // for up to about a hundred rows.
  void AddProducts(const T* const* rows, T* const* out, int64_t count, bool replace) const {
    if (count == 0 || depth_ == 0) return;
    const int64_t step = hwy::DivCeil(depth_, hwy::DivCeil(depth_, kPanelDepth));
    for (int64_t k = 0; k < depth_; k += step) {
      for (int64_t column = 0; column < columns_; column += kWidth) {
        const Destination<T> to{out, column, std::min(kWidth, columns_ - column),
                                replace && k == 0};
        AddPanel(ByRows<T>{rows, k}, count, panels_.data() + column * depth_ + k * kWidth,
                 std::min(step, depth_ - k), to);
      }
    }
  }

 private:
  static constexpr int64_t kWidth = kPanelWidth<T>;
  // The elements in 128 bits. Interleaving that many vectors `kSide / 2` times transposes each of
  // their squares of that side.
  static constexpr int kSide = 16 / sizeof(T);

  // 128 bits from `rows[0]`, then from `rows[kSide]`, and so on.
  template <class D>
  static HWY_INLINE hn::Vec<D> LoadBlocks(D d, const T* const* rows, int64_t k) {
    if constexpr (hn::MaxLanes(D()) <= kSide) {
      return hn::LoadU(d, rows[0] + k);
    } else {
      const hn::Half<D> half;
      return hn::Combine(d, LoadBlocks(half, rows + hn::MaxLanes(half), k),
                         LoadBlocks(half, rows, k));
    }
  }

  void Transpose(const T* from, int64_t stride, int64_t width, T* panel) const {
    const hn::ScalableTag<T> d;
    constexpr int64_t kLanes = kLanesOf<T>;
    for (int64_t c = 0; c < width; c += kLanes) {
      // The last row stands in for those beyond it, whose products are never stored.
      const T* rows[kLanes];
      for (int64_t i = 0; i < kLanes; ++i) rows[i] = from + std::min(c + i, width - 1) * stride;
      int64_t k = 0;
      for (; k + kSide <= depth_; k += kSide) {
        hn::Vec<decltype(d)> square[kSide], next[kSide];
        for (int i = 0; i < kSide; ++i) square[i] = LoadBlocks(d, rows + i, k);
        for (int round = 0; round < kSide / 2; ++round) {
          for (int i = 0; i < kSide / 2; ++i) {
            next[2 * i] = hn::InterleaveLower(d, square[i], square[i + kSide / 2]);
            next[2 * i + 1] = hn::InterleaveUpper(d, square[i], square[i + kSide / 2]);
          }
          for (int i = 0; i < kSide; ++i) square[i] = next[i];
        }
        for (int i = 0; i < kSide; ++i) hn::Store(square[i], d, panel + (k + i) * kWidth + c);
      }
      for (; k < depth_; ++k) {
        for (int64_t i = 0; i < kLanes; ++i) panel[k * kWidth + c + i] = rows[i][k];
      }
    }
  }

  int64_t depth_ = 0, columns_ = 0;
  Buffer<T> panels_;
};

// out[r][c] = sum over k below `count` of left[k][r] * right[k][c], for r below `rows` and c in
// [begin, end).
template <class T>
void SumOuterProducts(const T* const* left, const T* const* right, int64_t count, T* const* out,
                      int64_t rows, int64_t begin, int64_t end) {
  constexpr int64_t kRowsAtOnce = 312, kAhead = 4;
  constexpr int64_t kPanelSize = kPanelDepth * kPanelWidth<T> + 64 / sizeof(T);
  if (count == 0) {
    for (int64_t row = 0; row < rows; ++row) std::fill(out[row] + begin, out[row] + end, T{0});
    return;
  }
  const Buffer<T> panels(hwy::DivCeil(end - begin, kPanelWidth<T>) * kPanelSize);
  const Buffer<T> tiles(hwy::DivCeil(std::min(rows, kRowsAtOnce), kTileRows) * ByTiles<T>::kStride);
  const int64_t step = hwy::DivCeil(count, hwy::DivCeil(count, kPanelDepth));
  for (int64_t first = 0; first < count; first += step) {
    const int64_t depth = std::min(step, count - first);
    for (int64_t k = 0; k < depth; ++k) {
      if (first + k + kAhead < count) Prefetch(right[first + k + kAhead] + begin, end - begin);
      T* to = panels.data() + k * kPanelWidth<T>;
      for (int64_t column = begin; column < end; column += kPanelWidth<T>, to += kPanelSize) {
        CopyPanelRow(right[first + k] + column, std::min(kPanelWidth<T>, end - column), to);
      }
    }
    for (int64_t row = 0; row < rows; row += kRowsAtOnce) {
      const int64_t height = std::min(kRowsAtOnce, rows - row);
      for (int64_t k = 0; k < depth; ++k) {
        if (first + k + kAhead < count) Prefetch(left[first + k + kAhead] + row, height);
        const T* const from = left[first + k] + row;
        T* to = tiles.data() + k * kTileRows;
        int64_t at = 0;
        for (; at + kTileRows <= height; at += kTileRows, to += ByTiles<T>::kStride) {
          hwy::CopyBytes<kTileRows * sizeof(T)>(from + at, to);
        }
        for (; at < height; ++at) *to++ = from[at];
      }
      const T* panel = panels.data();
      for (int64_t column = begin; column < end; column += kPanelWidth<T>, panel += kPanelSize) {
        const int64_t width = std::min(kPanelWidth<T>, end - column);
        AddPanel(ByTiles<T>{tiles.data()}, height, panel, depth,
                 Destination<T>{out + row, column, width, first == 0});
      }
    }
  }
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
