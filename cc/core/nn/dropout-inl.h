// Makes dropout's numbers a block at a time, where they are used.
#if defined(TF_PLUGIN_CC_CORE_NN_DROPOUT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_NN_DROPOUT_INL_H_
#undef TF_PLUGIN_CC_CORE_NN_DROPOUT_INL_H_
#else
#define TF_PLUGIN_CC_CORE_NN_DROPOUT_INL_H_
#endif

#include <algorithm>
#include <cstdint>

#include "cc/core/nn/dropout.h"
#include "cc/core/nn/rows-inl.h"
#include "cc/core/random/noise-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

class Dropper {
 public:
  explicit Dropper(const nn::Dropout& dropout) : dropout_(dropout), generator_(dropout.stream) {}

  // Calls `body(vector, drop)` for vectors that cover `size` elements, the first of which is
  // element `first` of the whole array. `drop(values)` scales those that are kept.
  template <class Body>
  HWY_INLINE void ForEach(int64_t first, int64_t size, const Body& body) {
    const Vector rate = hn::Set(Floats(), dropout_.rate), scale = hn::Set(Floats(), dropout_.scale);
    for (int64_t at = 0; at < size; at += NoiseGenerator::kBlock) {
      const int64_t count = std::min(NoiseGenerator::kBlock, size - at);
      const float* const uniform = generator_.Uniform(first + at, count);
      ForEachVector<float>(count, [&](auto v) HWY_ATTR {
        const auto kept = hn::Ge(hn::LoadU(Floats(), uniform + v.at), rate);
        v.at += at;
        body(v, [&](Vector x) HWY_ATTR { return hn::IfThenElseZero(kept, hn::Mul(x, scale)); });
      });
    }
  }

 private:
  const nn::Dropout& dropout_;
  NoiseGenerator generator_;
};

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
