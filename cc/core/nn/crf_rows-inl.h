// Rows of doubles with an entry for each tag. They are padded to whole vectors.
#if defined(TF_PLUGIN_CC_CORE_NN_CRF_ROWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_NN_CRF_ROWS_INL_H_
#undef TF_PLUGIN_CC_CORE_NN_CRF_ROWS_INL_H_
#else
#define TF_PLUGIN_CC_CORE_NN_CRF_ROWS_INL_H_
#endif

#include <algorithm>
#include <cstdint>
#include <limits>

#include "cc/core/nn/crf.h"
#include "cc/core/runtime/buffer.h"
#include "cc/core/simd/exponential-inl.h"
#include "cc/core/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE::crf_rows {

using Doubles = hn::ScalableTag<double>;
constexpr int64_t kLanes = kLanesOf<double>;
constexpr double kForbidden = -std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

class Rows {
 public:
  Rows(int64_t count, int64_t classes)
      : width((classes + kLanes - 1) / kLanes * kLanes), buffer_(count * width) {}
  double* operator[](int64_t row) const { return buffer_.data() + row * width; }

  const int64_t width;

 private:
  Buffer<double> buffer_;
};

template <class Body>
HWY_INLINE void Across(int64_t width, const Body& body) {
  for (int64_t at = 0; at < width; at += kLanes) body(WholeVector<double>{at});
}

inline double Get(const nn::Crf& crf, const void* array, int64_t at) {
  return crf.is_double ? static_cast<const double*>(array)[at]
                       : static_cast<const float*>(array)[at];
}

inline void Put(const nn::Crf& crf, double value, void* array, int64_t at) {
  if (crf.is_double) {
    static_cast<double*>(array)[at] = value;
  } else {
    static_cast<float*>(array)[at] = value;
  }
}

// Reads a row of scores, whose padding is forbidden. Returns false if one is NaN or +inf.
inline bool ReadScores(const nn::Crf& crf, const void* array, int64_t row, int64_t width,
                       double* scores) {
  const Doubles d;
  const int64_t first = row * crf.classes;
  hn::StoreU(hn::Set(d, kForbidden), d, scores + width - kLanes);
  for (int64_t i = 0; i < crf.classes; ++i) scores[i] = Get(crf, array, first + i);
  auto valid = hn::FirstN(d, kLanes);
  Across(width,
         [&](auto v) HWY_ATTR { valid = hn::And(valid, hn::Lt(v.Load(scores), hn::Inf(d))); });
  return hn::AllTrue(d, valid);
}

inline void Transpose(const Rows& from, int64_t classes, double padding, const Rows& to) {
  for (int64_t j = 0; j < classes; ++j) {
    for (int64_t i = 0; i < to.width; ++i) to[j][i] = i < classes ? from[i][j] : padding;
  }
}

// Adds `terms` to `scores`, then subtracts the largest result from all, and returns it.
HWY_INLINE double AddAndLower(const double* terms, int64_t width, double* scores) {
  const Doubles d;
  auto largest = hn::Set(d, kForbidden);
  Across(width, [&](auto v) HWY_ATTR {
    const auto sum = hn::Add(v.Load(scores), v.Load(terms));
    largest = hn::Max(largest, sum);
    v.Store(sum, scores);
  });
  largest = hn::MaxOfLanes(d, largest);
  Across(width, [&](auto v) HWY_ATTR { v.Store(hn::Sub(v.Load(scores), largest), scores); });
  return hn::GetLane(largest);
}

// Writes e^x for scores that are at most 0, and returns the sum.
HWY_INLINE double Exponentiate(const double* scores, int64_t width, double* weights) {
  const Doubles d;
  auto sum = hn::Zero(d);
  Across(width, [&](auto v) HWY_ATTR {
    const auto weight = Decay(d, v.Load(scores));
    sum = hn::Add(sum, weight);
    v.Store(weight, weights);
  });
  return hn::ReduceSum(d, sum);
}

enum class Semiring { kSumOfProducts, kLargestSum };

// Adds the product of a vector, whose entries are `stride` apart, and `count` rows to `result`.
template <Semiring kSemiring, int kVectors = 6>
HWY_INLINE void AddProduct(const double* vector, int64_t stride, const double* rows, int64_t count,
                           int64_t width, double* result, int64_t at = 0) {
  const Doubles d;
  for (; at + kVectors * kLanes <= width; at += kVectors * kLanes) {
    hn::Vec<Doubles> totals[kVectors];
    for (int k = 0; k < kVectors; ++k) totals[k] = hn::LoadU(d, result + at + k * kLanes);
    for (int64_t i = 0; i < count; ++i) {
      const auto left = hn::Set(d, vector[i * stride]);
      for (int k = 0; k < kVectors; ++k) {
        const auto right = hn::LoadU(d, rows + i * width + at + k * kLanes);
        totals[k] = kSemiring == Semiring::kSumOfProducts
                        ? hn::MulAdd(left, right, totals[k])
                        : hn::Max(hn::Add(left, right), totals[k]);
      }
    }
    for (int k = 0; k < kVectors; ++k) hn::StoreU(totals[k], d, result + at + k * kLanes);
  }
  if constexpr (kVectors > 1) {
    AddProduct<kSemiring, kVectors - 1>(vector, stride, rows, count, width, result, at);
  }
}

}  // namespace tf_plugin::HWY_NAMESPACE::crf_rows
HWY_AFTER_NAMESPACE();

#endif
