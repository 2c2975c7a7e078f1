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
constexpr int kTileRows = 6, kTileVectors = kManyRegisters ? 4 : 2;
// A panel is a strip of the right-hand matrix, one tile wide. This much of it stays in L1.
constexpr int64_t kPanelDepth = kManyRegisters ? 160 : 256;
template <class T>
constexpr int64_t kPanelWidth = kTileVectors * kLanesOf<T>;

// A left-hand matrix, each of whose rows is read in runs, such as the rows of a filter's window.
// Element i of run s of row r is rows[r][starts[s] + i * step].
template <class T>
struct LeftRows {
  const T* const* rows;
  const int64_t* starts;
  int64_t runs, length, step = 1;
};

// A right-hand matrix in panels, which lie `stride` elements apart.
template <class T>
struct Panels {
  T* data;
  int64_t stride, columns;
  HWY_INLINE Panels FromRow(int64_t k) const {
    return {data + k * kPanelWidth<T>, stride, columns};
  }
};

// Where sums go. A first product replaces what is there, which spares a pass to clear it.
template <class T>
struct Destination {
  T* const* rows;
  int64_t column;
  bool replace;
};

// out[r][c] += sum over k of left(r, k) * right(k, c), for r below `count`.
template <class T>
void AddProduct(const LeftRows<T>& left, int64_t count, const Panels<T>& right,
                const Destination<T>& out);

// Fills the first `depth` rows of the panels. Element (k, c) is at matrix[k * stride + c], or if
// `transposed` at matrix[c * stride + k].
template <class T>
void Pack(const T* matrix, int64_t stride, bool transposed, int64_t depth, const Panels<T>& to);

// out[r][c] = sum over k below `count` of left[k][r] * right[k][c], for r below `rows` and c in
// [begin, end).
template <class T>
void SumOuterProducts(const T* const* left, const T* const* right, int64_t count, T* const* out,
                      int64_t rows, int64_t begin, int64_t end);

// Copies `height` columns of `depth` rows, so that each tile of the transpose is read in order.
// `row(k)` gives the first element of row k. Sets `rows` for a `LeftRows` whose step is kTileRows.
template <class T, class Row>
HWY_INLINE void PackTiles(const Row& row, int64_t depth, int64_t height, T* tiles, const T** rows) {
  constexpr int64_t kAhead = 6;
  // An odd number of cache lines, so that the tiles spread over the cache's sets.
  const int64_t stride = (hwy::DivCeil(depth * kTileRows * sizeof(T), 64) | 1) * 64 / sizeof(T);
  for (int64_t k = 0; k < depth; ++k) {
    if (k + kAhead < depth) Prefetch(row(k + kAhead), height);
    const T* const from = row(k);
    T* to = tiles + k * kTileRows;
    int64_t at = 0;
    for (; at + kTileRows <= height; at += kTileRows, to += stride) {
      hwy::CopyBytes<kTileRows * sizeof(T)>(from + at, to);
    }
    for (; at < height; ++at) *to++ = from[at];
  }
  for (int64_t r = 0; r < height; ++r) rows[r] = tiles + r / kTileRows * stride + r % kTileRows;
}

// The elements that `PackTiles` needs for up to 256 rows.
constexpr int64_t TilesSize(int64_t height) {
  return hwy::DivCeil(height, kTileRows) * (256 * kTileRows + 32);
}

// A whole right-hand matrix, which many products share.
template <class T>
class PackedMatrix {
 public:
  PackedMatrix() = default;

  // It is ready once `Pack` has been called for each panel.
  PackedMatrix(int64_t depth, int64_t columns)
      : depth_(depth), columns_(columns), panels_(hwy::RoundUpTo(columns, kWidth) * depth) {}

  int64_t depth() const { return depth_; }
  int64_t panels() const { return hwy::DivCeil(columns_, kWidth); }

  void Pack(int64_t index, const T* matrix, int64_t stride, bool transposed) const {
    const int64_t column = index * kWidth;
    HWY_NAMESPACE::Pack(matrix + column * (transposed ? stride : 1), stride, transposed, depth_,
                        From(column, kWidth));
  }

  // out[r] += rows[r] times this matrix, or with `replace`, out[r] = that product. It is quickest
  // for up to about a hundred rows.
  void AddProducts(const T* const* rows, T* const* out, int64_t count, bool replace) const {
    if (count == 0 || depth_ == 0) return;
    const int64_t step = hwy::DivCeil(depth_, hwy::DivCeil(depth_, kPanelDepth));
    for (int64_t k = 0; k < depth_; k += step) {
      for (int64_t column = 0; column < columns_; column += kBlockWidth) {
        AddProduct<T>({rows, &k, 1, std::min(step, depth_ - k)}, count,
                      From(column, kBlockWidth).FromRow(k), {out, column, replace && k == 0});
      }
    }
  }

 private:
  // A block of the matrix stays in L2 while the rows pass it.
  static constexpr int64_t kWidth = kPanelWidth<T>, kBlockWidth = 128;

  Panels<T> From(int64_t column, int64_t most) const {
    return {panels_.data() + column * depth_, kWidth * depth_, std::min(most, columns_ - column)};
  }

  int64_t depth_ = 0, columns_ = 0;
  Buffer<T> panels_;
};

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
