// What each sampler does to one vector of weights and their slot.
#if defined(TF_PLUGIN_CC_CORE_OPTIMIZERS_RULES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_OPTIMIZERS_RULES_INL_H_
#undef TF_PLUGIN_CC_CORE_OPTIMIZERS_RULES_INL_H_
#else
#define TF_PLUGIN_CC_CORE_OPTIMIZERS_RULES_INL_H_
#endif

#include <cmath>

#include "cc/core/optimizers/sampler.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <Sampler kSampler, class Real>
class Rule {
 public:
  using D = hn::ScalableTag<Real>;
  using V = hn::Vec<D>;
  static constexpr bool kHasSlot = kSampler != Sampler::kSgld;

  explicit Rule(const SamplerStep& step)
      : learning_rate_(step.learning_rate),
        prior_pull_(1 / (step.data_size * step.prior_stddev * step.prior_stddev)),
        kept_(kSampler == Sampler::kSghmc ? step.momentum : step.rho),
        added_(1 - step.rho),
        epsilon_(step.epsilon),
        noise_scale_(std::sqrt(2 * (kSampler == Sampler::kSghmc ? 1 - step.momentum : 1) *
                               step.learning_rate * step.temperature / step.data_size)),
        first_(step.step == 0),
        frozen_(kSampler == Sampler::kPsgld && step.freeze_after >= 0 &&
                step.step >= step.freeze_after) {}

  bool has_noise() const { return noise_scale_ != 0; }
  bool writes_slot() const { return kHasSlot && !frozen_; }

  HWY_INLINE void Update(V gradient, V noise, V& weights, V& slot) const {
    const D d;
    const V g =
        prior_pull_ == 0 ? gradient : hn::MulAdd(weights, hn::Set(d, prior_pull_), gradient);
    V rate = hn::Set(d, learning_rate_);
    V jitter = hn::Mul(hn::Set(d, noise_scale_), noise);
    if constexpr (kSampler == Sampler::kPsgld) {
      const V preconditioner = Precondition(g, slot);
      rate = hn::Mul(rate, preconditioner);
      jitter = hn::Mul(hn::Sqrt(preconditioner), jitter);
    }
    V change = hn::NegMulAdd(rate, g, jitter);
    if constexpr (kSampler == Sampler::kSghmc) {
      change = slot = hn::MulAdd(hn::Set(d, kept_), slot, change);
    }
    weights = hn::Add(weights, change);
  }

 private:
  HWY_INLINE V Precondition(V g, V& mean_square) const {
    const D d;
    if (!frozen_) {
      const V square = hn::Mul(g, g);
      mean_square =
          first_ ? square
                 : hn::MulAdd(hn::Set(d, kept_), mean_square, hn::Mul(hn::Set(d, added_), square));
    }
    // Exact roots and quotients: the estimate instructions differ between CPU makers, and would
    // let replicas drift apart.
    return hn::Div(hn::Set(d, 1), hn::Add(hn::Set(d, epsilon_), hn::Sqrt(mean_square)));
  }

  Real learning_rate_, prior_pull_, kept_, added_, epsilon_, noise_scale_;
  bool first_, frozen_;
};

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
