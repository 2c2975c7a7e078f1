// Passes over the rows of a matrix whose columns are channels.
#if defined(TF_PLUGIN_CC_CORE_NN_ROWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_NN_ROWS_INL_H_
#undef TF_PLUGIN_CC_CORE_NN_ROWS_INL_H_
#else
#define TF_PLUGIN_CC_CORE_NN_ROWS_INL_H_
#endif

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "cc/core/nn/common.h"
#include "cc/core/runtime/buffer.h"
#include "cc/core/simd/exponential-inl.h"
#include "cc/core/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

// An activation, as the interval to which it clamps.
struct Clamp {
  explicit HWY_INLINE Clamp(nn::Activation activation)
      : low(activation == nn::Activation::kNone ? -kInfinity : 0),
        high(activation == nn::Activation::kRelu6 ? 6 : kInfinity),
        flat(activation == nn::Activation::kRelu6 ? 6 : NAN) {}

  HWY_INLINE Vector operator()(Vector x) const {
    return AtMost(AtLeast(x, hn::Set(Floats(), low)), hn::Set(Floats(), high));
  }

  // `x` may be the activation's input or its output.
  HWY_INLINE Vector Gradient(Vector x, Vector upstream) const {
    const Floats d;
    const auto inside = hn::AndNot(hn::Ge(x, hn::Set(d, flat)), hn::Gt(x, hn::Set(d, low)));
    return hn::IfThenElseZero(inside, upstream);
  }

  float low, high;
  float flat;  // The slope is zero from here on. Nothing reaches NaN, not even infinity.
};

// Finishes `width` columns of each of the rows, which are rows of the array `result`.
HWY_INLINE void FinishRows(const nn::Finish& finish, const float* result, float* const* rows,
                           int64_t count, int64_t column, int64_t width) {
  if (!finish.scale && !finish.bias && !finish.residual &&
      finish.activation == nn::Activation::kNone) {
    return;
  }
  const Clamp clamp(finish.activation);
  const float* const scale = finish.scale ? finish.scale + column : nullptr;
  const float* const bias = finish.bias ? finish.bias + column : nullptr;
  for (int64_t r = 0; r < count; ++r) {
    float* const row = rows[r] + column;
    const float* const residual = finish.residual ? finish.residual + (row - result) : nullptr;
    ForEachVector<float>(width, [=](auto v) HWY_ATTR {
      Vector x = v.Load(row);
      if (scale) x = hn::Mul(x, v.Load(scale));
      if (bias) x = hn::Add(x, v.Load(bias));
      if (residual) x = hn::Add(x, v.Load(residual));
      v.Store(clamp(x), row);
    });
  }
}

template <int kCount>
struct RowGroup {
  static constexpr int kRows = kCount;
  int64_t first;
};

// Calls `body(group)` for groups of `kCount` rows, and then for single rows. A sum over a group
// stays in registers.
template <int kCount, class Body>
HWY_INLINE void ForEachRowGroup(nn::Range rows, const Body& body) {
  int64_t row = rows.begin;
  for (; row + kCount <= rows.end; row += kCount) body(RowGroup<kCount>{row});
  for (; row < rows.end; ++row) body(RowGroup<1>{row});
}

// Sums over rows are taken in chunks that depend on the shape alone.
HWY_INLINE int64_t ChunksOf(int64_t rows, int64_t width) {
  const int64_t chunks = std::clamp<int64_t>(std::min(rows / 32, rows * width / 16384), 1, 128);
  return chunks > 1 ? chunks / 2 * 2 : 1;
}

// Sums of each chunk of rows, which `add(rows, sums)` adds to zeros.
class ChunkSums {
 public:
  template <class Add>
  ChunkSums(int64_t rows, int64_t chunks, int64_t size, const Workers& workers, const Add& add)
      : chunks_(chunks), size_(size), stride_(hwy::RoundUpTo(size, 32)), sums_(chunks * stride_) {
    // Neighbouring chunks share a task, so that a thread reads on in order.
    const int64_t tasks = std::min<int64_t>(chunks, 4 * workers.count);
    workers.for_each(tasks, [&](int64_t task) HWY_ATTR {
      const nn::Range own = nn::Piece(chunks, task, tasks);
      for (int64_t chunk = own.begin; chunk < own.end; ++chunk) {
        std::fill_n((*this)[chunk], size, 0.0f);
        add(nn::Piece(rows, chunk, chunks), (*this)[chunk]);
      }
    });
  }

  float* operator[](int64_t chunk) const { return sums_.data() + chunk * stride_; }

  std::vector<double> Totals() const {
    std::vector<double> totals(size_);
    for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
      const float* const sums = (*this)[chunk];
      for (int64_t i = 0; i < size_; ++i) totals[i] += sums[i];
    }
    return totals;
  }

 private:
  const int64_t chunks_, size_, stride_;
  const Buffer<float> sums_;
};

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
