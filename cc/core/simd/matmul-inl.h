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

// out[r][column + c] += sum over k of left(r, k) * panel[k][c], for c below `width`.
template <int kRows, int kVectors, class T, class Left>
HWY_INLINE void AddTile(Left left, const T* panel, int64_t depth, T* const* out, int64_t column,
                        int64_t width) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = kLanesOf<T>;
  hn::Vec<decltype(d)> sums[kRows][kVectors];
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      sums[r][v] = hn::Zero(d);
      __builtin_prefetch(out[r] + column + v * kLanes);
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
  const int64_t last = width - (kVectors - 1) * kLanes;
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      T* const to = out[r] + column + v * kLanes;
      if (v < kVectors - 1 || last == kLanes) {
        hn::StoreU(hn::Add(hn::LoadU(d, to), sums[r][v]), d, to);
      } else {
        hn::StoreN(hn::Add(hn::LoadN(d, to, last), sums[r][v]), d, to, last);
      }
    }
  }
}

// The same for any number of rows, in the largest tiles that fit.
template <int kRows = kTileRows, int kVectors = kTileVectors, class T, class Left>
HWY_NOINLINE void AddPanel(Left left, int64_t rows, const T* panel, int64_t depth, T* const* out,
                           int64_t column, int64_t width) {
  if constexpr (kRows == kTileRows && kVectors > 1) {
    if (width <= (kVectors - 1) * kLanesOf<T>) {
      return AddPanel<kRows, kVectors - 1>(left, rows, panel, depth, out, column, width);
    }
  }
  int64_t row = 0;
  for (; row + kRows <= rows; row += kRows) {
    AddTile<kRows, kVectors>(left.From(row), panel, depth, out + row, column, width);
  }
  if constexpr (kRows > 1) {
    if (row < rows) {
      AddPanel<kRows - 1, kVectors>(left.From(row), rows - row, panel, depth, out + row, column,
                                    width);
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
    std::fill(std::copy_n(from, width, to), to + kPanelWidth<T>, T{0});
  }
}

// A right-hand matrix, laid out in panels.
template <class T>
class PackedMatrix {
 public:
  PackedMatrix() = default;

  // Element (k, c) is at matrix[k * stride + c], or if `transposed` at matrix[c * stride + k].
  PackedMatrix(const T* matrix, int64_t stride, int64_t depth, int64_t columns, bool transposed)
      : depth_(depth), columns_(columns), panels_(hwy::RoundUpTo(columns, kWidth) * depth) {
    for (int64_t column = 0; column < columns; column += kWidth) {
      T* const panel = panels_.data() + column * depth;
      const int64_t width = std::min(kWidth, columns - column);
      if (transposed) {
        Transpose(matrix + column * stride, stride, width, panel);
        continue;
      }
      for (int64_t k = 0; k < depth; ++k) {
        CopyPanelRow(matrix + k * stride + column, width, panel + k * kWidth);
      }
    }
  }

  int64_t depth() const { return depth_; }

  // out[r] += rows[r] times this matrix. It is quickest for up to about a hundred rows.
  void AddProducts(const T* const* rows, T* const* out, int64_t count) const {
    if (count == 0 || depth_ == 0) return;
    const int64_t step = hwy::DivCeil(depth_, hwy::DivCeil(depth_, kPanelDepth));
    for (int64_t k = 0; k < depth_; k += step) {
      for (int64_t column = 0; column < columns_; column += kWidth) {
        AddPanel(ByRows<T>{rows, k}, count, panels_.data() + column * depth_ + k * kWidth,
                 std::min(step, depth_ - k), out, column, std::min(kWidth, columns_ - column));
      }
    }
  }

 private:
  static constexpr int64_t kWidth = kPanelWidth<T>;

  void Transpose(const T* from, int64_t stride, int64_t width, T* panel) const {
    // Squares of 128-bit vectors; interleaving their rows `kSide / 2` times transposes them.
    const hn::Full128<T> d;
    constexpr int kSide = 16 / sizeof(T);
    if (width < kWidth) std::fill_n(panel, depth_ * kWidth, T{0});
    const int64_t whole_width = width / kSide * kSide, whole_depth = depth_ / kSide * kSide;
    for (int64_t k = 0; k < whole_depth; k += kSide) {
      for (int64_t c = 0; c < whole_width; c += kSide) {
        hn::Vec<decltype(d)> square[kSide], next[kSide];
        for (int i = 0; i < kSide; ++i) square[i] = hn::LoadU(d, from + (c + i) * stride + k);
        for (int round = 0; round < kSide / 2; ++round) {
          for (int i = 0; i < kSide / 2; ++i) {
            next[2 * i] = hn::InterleaveLower(d, square[i], square[i + kSide / 2]);
            next[2 * i + 1] = hn::InterleaveUpper(d, square[i], square[i + kSide / 2]);
          }
          for (int i = 0; i < kSide; ++i) square[i] = next[i];
        }
        for (int i = 0; i < kSide; ++i) hn::Store(square[i], d, panel + (k + i) * kWidth + c);
      }
    }
    for (int64_t c = 0; c < width; ++c) {
      for (int64_t k = c < whole_width ? whole_depth : 0; k < depth_; ++k) {
        panel[k * kWidth + c] = from[c * stride + k];
      }
    }
  }

  int64_t depth_ = 0, columns_ = 0;
  Buffer<T> panels_;
};

// out[r][c] += sum over k below `count` of left[k][r] * right[k][c], for r below `rows` and c in
// [begin, end).
template <class T>
void AddOuterProducts(const T* const* left, const T* const* right, int64_t count, T* const* out,
                      int64_t rows, int64_t begin, int64_t end) {
  constexpr int64_t kRowsAtOnce = 312, kAhead = 4;
  constexpr int64_t kPanelSize = kPanelDepth * kPanelWidth<T> + 64 / sizeof(T);
  if (count == 0) return;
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
        AddPanel(ByTiles<T>{tiles.data()}, height, panel, depth, out + row, column,
                 std::min(kPanelWidth<T>, end - column));
      }
    }
  }
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
