// Cuts a matrix product into tasks, and a task into blocks that fit the caches.
#if defined(TF_PLUGIN_CC_CORE_NN_BLOCKS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_NN_BLOCKS_INL_H_
#undef TF_PLUGIN_CC_CORE_NN_BLOCKS_INL_H_
#else
#define TF_PLUGIN_CC_CORE_NN_BLOCKS_INL_H_
#endif

#include <algorithm>
#include <cstdint>

#include "cc/core/nn/common.h"
#include "cc/core/nn/rows-inl.h"
#include "cc/core/runtime/buffer.h"
#include "cc/core/simd/matmul-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// A block of the right-hand matrix fills half of a small L2 cache.
constexpr int64_t kBlockSize = 65536, kBlockColumns = 256;
// The rows that are multiplied and then finished together.
constexpr int64_t kStripRows = 48;
constexpr int64_t kWidth = kPanelWidth<float>;

// The most rows of a block of a matrix with so many columns.
HWY_INLINE int64_t BlockDepth(int64_t columns) {
  return std::min<int64_t>(kBlockSize / hwy::RoundUpTo(std::min(columns, kBlockColumns), kWidth),
                           2048);
}

// The size of equal steps that cover `size`, of at most `most`.
HWY_INLINE int64_t EvenStep(int64_t size, int64_t most, int64_t unit = 1) {
  return size == 0 ? unit : hwy::RoundUpTo(hwy::DivCeil(size, hwy::DivCeil(size, most)), unit);
}

// Room for one block. It belongs on the stack, which stays in its thread's cache.
class BlockSpace {
 public:
  BlockSpace() {}  // Leaves the memory as it is.

  // The extra line keeps the panels from sharing the cache's sets.
  Panels<float> For(int64_t depth, int64_t columns) {
    return {data_, depth * kWidth + 16, columns};
  }

 private:
  alignas(64) float data_[kBlockSize + kBlockColumns / kWidth * 16];
};

// A result that is a long sum has too few tiles to share out. So the sum is cut into parts, whose
// number depends on the shape alone.
HWY_INLINE int64_t PartsOfSum(int64_t rows, int64_t depth, int64_t columns) {
  const int64_t tiles = hwy::DivCeil(rows, 96) * hwy::DivCeil(columns, 96);
  if (tiles >= 32) return 1;
  const int64_t parts = std::min<int64_t>(depth / 512, hwy::DivCeil(64, tiles));
  return std::max<int64_t>(parts / 2 * 2, 1);
}

// Calls `work(part, rows, columns)` on tasks that cover each part of a result. One of the `rows`
// stands for `height` rows of the product, and tasks begin at multiples of `row_unit`.
template <class Work>
void ForEachTask(int64_t parts, int64_t rows, int64_t row_unit, int64_t height, int64_t depth,
                 int64_t columns, bool packs_rows, const Workers& workers, const Work& work) {
  // To read a matrix takes as long as several rows of a product.
  const double cycles = (1.0 * rows * height + 8) * columns * (depth + 8) / 16;
  const int64_t wanted = hwy::DivCeil(nn::TasksFor(cycles, workers), parts);
  const int64_t most_down = hwy::DivCeil(rows, row_unit);
  const int64_t most_across = hwy::DivCeil(columns, kWidth);
  int64_t down = 1, across = 1;
  // Each task packs its own columns, so to cut those costs less, unless it packs its rows too.
  while (down * across < wanted && (down < most_down || across < most_across)) {
    const int64_t width = columns / across, length = rows * height / down;
    const bool cuts_columns =
        width >= 2 * kBlockColumns || width > (packs_rows ? 2.0 : 0.5) * length;
    if ((cuts_columns && across < most_across) || down == most_down) {
      across = std::min(2 * across, most_across);
    } else {
      down = std::min(2 * down, most_down);
    }
  }
  workers.for_each(parts * down * across, [&](int64_t i) HWY_ATTR {
    work(i / (down * across), nn::Piece(rows, i % down, down, row_unit),
         nn::Piece(columns, i / down % across, across, kWidth));
  });
}

// The parts of a sum. The first lies in the result itself.
class PartialSums {
 public:
  PartialSums(int64_t parts, float* result, int64_t rows, int64_t stride)
      : parts_(parts),
        rows_(rows),
        stride_(stride),
        result_(result),
        others_((parts - 1) * rows * stride) {}

  float* operator[](int64_t part) const {
    return part == 0 ? result_ : others_.data() + (part - 1) * rows_ * stride_;
  }

  // Does nothing if there is only one part.
  void Add(int64_t columns, const nn::Finish& finish, const Workers& workers) const {
    if (parts_ == 1) return;
    nn::ForRanges(rows_, parts_ * columns / 3.0, workers, [&](nn::Range rows) HWY_ATTR {
      for (int64_t r = rows.begin; r < rows.end; ++r) {
        float* const row = result_ + r * stride_;
        for (int64_t part = 1; part < parts_; ++part) {
          AddTo(row, (*this)[part] + r * stride_, columns);
        }
        FinishRows(finish, result_, &row, 1, 0, columns);
      }
    });
  }

 private:
  const int64_t parts_, rows_, stride_;
  float* const result_;
  const Buffer<float> others_;
};

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
