#include "cc/core/optimizers/psgld.h"

#include <algorithm>
#include <cmath>

#include "cc/core/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/core/optimizers/psgld.cc"
#include "hwy/foreach_target.h"

#include "cc/core/simd/noise-inl.h"
#include "cc/core/simd/widen-inl.h"
#include "hwy/cache_control.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace {

template <class Real>
class PsgldRule {
 public:
  using D = hn::ScalableTag<Real>;
  using V = hn::Vec<D>;

  explicit PsgldRule(const PsgldStep& step)
      : learning_rate_(step.learning_rate),
        prior_pull_(1 / (step.data_size * step.prior_stddev * step.prior_stddev)),
        kept_(step.rho),
        added_(1 - step.rho),
        epsilon_(step.epsilon),
        noise_scale_(std::sqrt(2 * step.learning_rate * step.temperature / step.data_size)),
        first_(step.step == 0),
        frozen_(step.freeze_after >= 0 && step.step >= step.freeze_after) {}

  bool has_noise() const { return noise_scale_ != 0; }
  bool frozen() const { return frozen_; }

  HWY_INLINE void Update(V gradient, V noise, V& weights, V& mean_square) const {
    const D d;
    const V g =
        prior_pull_ == 0 ? gradient : hn::MulAdd(weights, hn::Set(d, prior_pull_), gradient);
    if (!frozen_) {
      const V square = hn::Mul(g, g);
      mean_square =
          first_ ? square
                 : hn::MulAdd(hn::Set(d, kept_), mean_square, hn::Mul(hn::Set(d, added_), square));
    }
    // Exact roots and quotients: the estimate instructions differ between CPU makers, and would
    // let replicas drift apart.
    const V preconditioner =
        hn::Div(hn::Set(d, 1), hn::Add(hn::Set(d, epsilon_), hn::Sqrt(mean_square)));
    const V jitter = hn::Mul(hn::Sqrt(preconditioner), hn::Mul(hn::Set(d, noise_scale_), noise));
    const V rate = hn::Mul(hn::Set(d, learning_rate_), preconditioner);
    weights = hn::Add(weights, hn::NegMulAdd(rate, g, jitter));
  }

 private:
  Real learning_rate_, prior_pull_, kept_, added_, epsilon_, noise_scale_;
  bool first_, frozen_;
};

template <class T>
void ApplyTyped(const PsgldStep& step, const PsgldVariable& variable, int64_t begin, int64_t end) {
  constexpr int64_t kBlock = NoiseGenerator::kBlock;
  static constexpr float kNoNoise[kBlock] = {};
  const hn::ScalableTag<Wide<T>> d;
  const int64_t lanes = hn::Lanes(d);
  const PsgldRule<Wide<T>> rule(step);
  NoiseGenerator generator({static_cast<uint64_t>(step.seed), static_cast<uint64_t>(step.step),
                            static_cast<uint64_t>(variable.id)});

  for (int64_t first = begin; first < end; first += kBlock) {
    const int64_t count = std::min(kBlock, end - first);
    T* weights = static_cast<T*>(variable.weights) + first;
    const T* gradient = static_cast<const T*>(variable.gradient) + first;
    Wide<T>* mean_square = static_cast<Wide<T>*>(variable.mean_square) + first;
    const float* noise = rule.has_noise() ? generator.Generate(first, count) : kNoNoise;
    // The next blocks arrive from memory while their noise is being made.
    const int64_t ahead = std::min(2 * kBlock, end - first - count);

    int64_t i = 0;
    for (; i + lanes <= count; i += lanes) {
      hwy::Prefetch(weights + i + ahead);
      hwy::Prefetch(gradient + i + ahead);
      hwy::Prefetch(mean_square + i + ahead);
      auto w = LoadWide(d, weights + i);
      auto v = LoadWide(d, mean_square + i);
      rule.Update(LoadWide(d, gradient + i), LoadWide(d, noise + i), w, v);
      StoreNarrow(w, d, weights + i);
      if (!rule.frozen()) StoreNarrow(v, d, mean_square + i);
    }
    if (const int64_t tail = count - i; tail > 0) {
      auto w = LoadWideN(d, weights + i, tail);
      auto v = LoadWideN(d, mean_square + i, tail);
      rule.Update(LoadWideN(d, gradient + i, tail), LoadWide(d, noise + i), w, v);
      StoreNarrowN(w, d, weights + i, tail);
      StoreNarrowN(v, d, mean_square + i, tail);
    }
  }
}

}  // namespace

void ApplyPsgld(const PsgldStep& step, const PsgldVariable& variable, int64_t begin, int64_t end) {
  switch (variable.type) {
    case ElementType::kFloat16:
      return ApplyTyped<hwy::float16_t>(step, variable, begin, end);
    case ElementType::kBfloat16:
      return ApplyTyped<hwy::bfloat16_t>(step, variable, begin, end);
    case ElementType::kFloat32:
      return ApplyTyped<float>(step, variable, begin, end);
    case ElementType::kFloat64:
      return ApplyTyped<double>(step, variable, begin, end);
    default:
      return;  // The op definition admits no other type.
  }
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_plugin {

void ApplyPsgld(const PsgldStep& step, const PsgldVariable& variable, int64_t begin, int64_t end,
                InstructionSet instruction_set) {
  TF_PLUGIN_DISPATCH(instruction_set, ApplyPsgld)(step, variable, begin, end);
}

}  // namespace tf_plugin
#endif
