// The register tile that every product in the package runs on. matmul-inl.h declares it.

#include "cc/core/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/core/simd/matmul.cc"
#include "hwy/foreach_target.h"

#include "cc/core/simd/matmul-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {

namespace {

// One tile of rows, across the panels that hold columns [column, end).
template <int kRows, int kVectors, class T>
HWY_NOINLINE void AddTiles(const LeftRows<T>& left, int64_t first, const Panels<T>& right,
                           int64_t column, int64_t end, const Destination<T>& out) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = kLanesOf<T>, kWidth = kPanelWidth<T>;
  const T* rows[kRows];
  for (int r = 0; r < kRows; ++r) rows[r] = left.rows[first + r];
  T* const* const targets = out.rows + first;
  for (; column < end; column += kWidth) {
    const T* panel = right.data + column / kWidth * right.stride;
    const int64_t offset = out.column + column, step = left.step;
    hn::Vec<decltype(d)> sums[kRows][kVectors];
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(d);
      Prefetch(targets[r] + offset, kVectors * kLanes);
    }
    for (int64_t run = 0; run < left.runs; ++run) {
      int64_t k = left.starts[run];
      const T* const stop = panel + left.length * kWidth;
      do {
        hn::Vec<decltype(d)> factors[kVectors];
#pragma GCC unroll 8
        for (int v = 0; v < kVectors; ++v) factors[v] = hn::Load(d, panel + v * kLanes);
#pragma GCC unroll 8
        for (int r = 0; r < kRows; ++r) {
          const auto value = hn::Set(d, rows[r][k]);
#pragma GCC unroll 8
          for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(value, factors[v], sums[r][v]);
        }
        k += step;
      } while ((panel += kWidth) != stop);
    }
    const int64_t last = end - column - (kVectors - 1) * kLanes;
    const bool replace = out.replace;
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      T* const row = targets[r] + offset;
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        T* const to = row + v * kLanes;
        if (v < kVectors - 1 || last >= kLanes) {
          hn::StoreU(replace ? sums[r][v] : hn::Add(hn::LoadU(d, to), sums[r][v]), d, to);
        } else {
          hn::StoreN(replace ? sums[r][v] : hn::Add(hn::LoadN(d, to, last), sums[r][v]), d, to,
                     last);
        }
      }
    }
  }
}

// The last panel may need fewer vectors than the others.
template <int kRows, int kVectors, class T>
HWY_INLINE void AddColumns(const LeftRows<T>& left, int64_t first, const Panels<T>& right,
                           int64_t column, const Destination<T>& out) {
  constexpr int64_t kWidth = kVectors * kLanesOf<T>;
  const int64_t filled = (right.columns - column + kLanesOf<T> - 1) / kWidth * kWidth;
  if (filled > 0) {
    AddTiles<kRows, kVectors>(left, first, right, column, std::min(column + filled, right.columns),
                              out);
  }
  if constexpr (kVectors > 1) {
    if (column + filled < right.columns) {
      AddColumns<kRows, kVectors - 1>(left, first, right, column + filled, out);
    }
  }
}

template <int kRows, class T>
HWY_INLINE void AddRows(const LeftRows<T>& left, int64_t row, int64_t count, const Panels<T>& right,
                        const Destination<T>& out) {
  // Two tiles of four rows take less time than one of six and one of two.
  for (; row + kRows <= count && (kRows != 6 || count - row != 8); row += kRows) {
    // With few columns, memory must be ahead of the tile.
    if (left.runs == 1 && left.step == 1 && right.columns > kPanelWidth<T> && right.columns <= 64) {
      for (int64_t next = row + kRows; next < std::min(count, row + 2 * kRows); ++next) {
        Prefetch(left.rows[next] + left.starts[0], left.length);
      }
    }
    AddColumns<kRows, kTileVectors>(left, row, right, 0, out);
  }
  if constexpr (kRows > 1) {
    if (row < count) AddRows<kRows == 6 ? 4 : kRows - 1>(left, row, count, right, out);
  }
}

// No tile reads the vectors beyond the last column, and the last is filled up with zeros.
template <class T>
HWY_INLINE void PackRow(const T* from, const Panels<T>& to) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kWidth = kPanelWidth<T>;
  T* panel = to.data;
  int64_t left = to.columns;
  for (const int64_t stride = to.stride; left >= kWidth; left -= kWidth) {
    for (int64_t at = 0; at < kWidth; at += kLanesOf<T>) {
      hn::Store(hn::LoadU(d, from + at), d, panel + at);
    }
    from += kWidth;
    panel += stride;
  }
  ForEachVector<T>(left, [&](auto v) HWY_ATTR { hn::Store(v.Load(from), d, panel + v.at); });
}

// 128 bits from `rows[0]`, then from the row as many places on as those hold elements, and so on.
template <class D, class T>
HWY_INLINE hn::Vec<D> LoadBlocks(D d, const T* const* rows, int64_t k) {
  if constexpr (hn::MaxLanes(D()) * sizeof(T) <= 16) {
    return hn::LoadU(d, rows[0] + k);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, LoadBlocks(half, rows + hn::MaxLanes(half), k),
                       LoadBlocks(half, rows, k));
  }
}

template <class T>
void PackTransposed(const T* from, int64_t stride, int64_t depth, const Panels<T>& to) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = kLanesOf<T>, kWidth = kPanelWidth<T>;
  // The elements in 128 bits. Interleaving that many vectors `kSide / 2` times transposes each of
  // their squares of that side.
  constexpr int kSide = 16 / sizeof(T);
  for (int64_t c = 0; c < to.columns; c += kLanes) {
    T* const panel = to.data + c / kWidth * to.stride + c % kWidth;
    // The last row stands in for those beyond it, whose products are never stored.
    const T* rows[kLanes];
    for (int64_t i = 0; i < kLanes; ++i) rows[i] = from + std::min(c + i, to.columns - 1) * stride;
    int64_t k = 0;
    for (; k + kSide <= depth; k += kSide) {
      hn::Vec<decltype(d)> square[kSide], next[kSide];
      for (int i = 0; i < kSide; ++i) square[i] = LoadBlocks(d, rows + i, k);
      for (int round = 0; round < kSide / 2; ++round) {
        for (int i = 0; i < kSide / 2; ++i) {
          next[2 * i] = hn::InterleaveLower(d, square[i], square[i + kSide / 2]);
          next[2 * i + 1] = hn::InterleaveUpper(d, square[i], square[i + kSide / 2]);
        }
        for (int i = 0; i < kSide; ++i) square[i] = next[i];
      }
      for (int i = 0; i < kSide; ++i) hn::Store(square[i], d, panel + (k + i) * kWidth);
    }
    for (; k < depth; ++k) {
      for (int64_t i = 0; i < kLanes; ++i) panel[k * kWidth + i] = rows[i][k];
    }
  }
}

}  // namespace

template <class T>
void AddProduct(const LeftRows<T>& left, int64_t count, const Panels<T>& right,
                const Destination<T>& out) {
  if (left.length > 0) return AddRows<kTileRows>(left, 0, count, right, out);
  AddRows<kTileRows>(LeftRows<T>{left.rows, nullptr, 0, 0}, 0, count, right, out);
}

template <class T>
void Pack(const T* matrix, int64_t stride, bool transposed, int64_t depth, const Panels<T>& to) {
  constexpr int64_t kAhead = 4;
  if (transposed) return PackTransposed(matrix, stride, depth, to);
  for (int64_t k = 0; k < depth; ++k) {
    if (k + kAhead < depth && stride != to.columns) {
      Prefetch(matrix + (k + kAhead) * stride, to.columns);
    }
    PackRow(matrix + k * stride, to.FromRow(k));
  }
}

template <class T>
void SumOuterProducts(const T* const* left, const T* const* right, int64_t count, T* const* out,
                      int64_t rows, int64_t begin, int64_t end) {
  constexpr int64_t kRowsAtOnce = 96, kAhead = 4, kStart = 0;
  constexpr int64_t kPanelSize = kPanelDepth * kPanelWidth<T> + 64 / sizeof(T);
  if (count == 0) {
    for (int64_t row = 0; row < rows; ++row) std::fill(out[row] + begin, out[row] + end, T{0});
    return;
  }
  const Buffer<T> packed(hwy::DivCeil(end - begin, kPanelWidth<T>) * kPanelSize);
  const Buffer<T> tiles(TilesSize(kRowsAtOnce));
  const Panels<T> panels{packed.data(), kPanelSize, end - begin};
  const int64_t step = hwy::DivCeil(count, hwy::DivCeil(count, kPanelDepth));
  for (int64_t first = 0; first < count; first += step) {
    const int64_t depth = std::min(step, count - first);
    for (int64_t k = 0; k < depth; ++k) {
      if (first + k + kAhead < count) Prefetch(right[first + k + kAhead] + begin, end - begin);
      PackRow(right[first + k] + begin, panels.FromRow(k));
    }
    for (int64_t row = 0; row < rows; row += kRowsAtOnce) {
      const int64_t height = std::min(kRowsAtOnce, rows - row);
      const T* tiled[kRowsAtOnce];
      PackTiles([&](int64_t k) { return left[first + k] + row; }, depth, height, tiles.data(),
                tiled);
      AddProduct<T>({tiled, &kStart, 1, depth, kTileRows}, height, panels,
                    {out + row, begin, first == 0});
    }
  }
}

#define TF_PLUGIN_INSTANTIATE(T)                                                                  \
  template void AddProduct(const LeftRows<T>&, int64_t, const Panels<T>&, const Destination<T>&); \
  template void Pack(const T*, int64_t, bool, int64_t, const Panels<T>&);                         \
  template void SumOuterProducts(const T* const*, const T* const*, int64_t, T* const*, int64_t,   \
                                 int64_t, int64_t);
TF_PLUGIN_INSTANTIATE(float)
TF_PLUGIN_INSTANTIATE(double)
#undef TF_PLUGIN_INSTANTIATE

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
