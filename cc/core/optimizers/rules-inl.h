// What each sampler does to one vector of weights and their slot.
#if defined(TF_PLUGIN_CC_CORE_OPTIMIZERS_RULES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_OPTIMIZERS_RULES_INL_H_
#undef TF_PLUGIN_CC_CORE_OPTIMIZERS_RULES_INL_H_
#else
#define TF_PLUGIN_CC_CORE_OPTIMIZERS_RULES_INL_H_
#endif

#include "cc/core/optimizers/step.h"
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

  explicit Rule(const SamplerStep& step) : factors_(step) {}

  bool has_noise() const { return factors_.noise_scale != 0; }
  bool writes_slot() const { return kHasSlot && !factors_.frozen; }

  HWY_INLINE void Update(V gradient, V noise, V& weights, V& slot) const {
    const D d;
    const V g = factors_.prior_pull == 0
                    ? gradient
                    : hn::MulAdd(weights, hn::Set(d, factors_.prior_pull), gradient);
    V rate = hn::Set(d, factors_.learning_rate);
    V jitter = hn::Mul(hn::Set(d, factors_.noise_scale), noise);
    if constexpr (kSampler == Sampler::kPsgld) {
      const V preconditioner = Precondition(g, slot);
      rate = hn::Mul(rate, preconditioner);
      jitter = hn::Mul(hn::Sqrt(preconditioner), jitter);
    }
    V change = hn::NegMulAdd(rate, g, jitter);
    if constexpr (kSampler == Sampler::kSghmc) {
      change = slot = hn::MulAdd(hn::Set(d, factors_.kept), slot, change);
    }
    weights = hn::Add(weights, change);
  }

 private:
  HWY_INLINE V Precondition(V g, V& mean_square) const {
    const D d;
    if (!factors_.frozen) {
      const V square = hn::Mul(g, g);
      mean_square = factors_.first ? square
                                   : hn::MulAdd(hn::Set(d, factors_.kept), mean_square,
                                                hn::Mul(hn::Set(d, factors_.added), square));
    }
    // Exact roots and quotients: the estimate instructions differ between CPU makers, and would
    // let replicas drift apart.
    return hn::Div(hn::Set(d, 1), hn::Add(hn::Set(d, factors_.epsilon), hn::Sqrt(mean_square)));
  }

  StepFactors<Real> factors_;
};

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
