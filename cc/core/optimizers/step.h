// The settings of one sampler step, and the factors that follow from them. The CUDA kernels compile
// this file too.
#ifndef TF_PLUGIN_CC_CORE_OPTIMIZERS_STEP_H_
#define TF_PLUGIN_CC_CORE_OPTIMIZERS_STEP_H_

#include <cmath>
#include <cstdint>

namespace tf_plugin {

enum class Sampler { kSgld, kPsgld, kSghmc };

struct SamplerStep {
  Sampler sampler;
  double learning_rate;
  double temperature;
  double data_size;
  double prior_stddev;  // Infinite for no prior.
  int64_t seed;
  int64_t step;  // How many steps came before this one.
  // For pSGLD.
  double rho = 0;
  double epsilon = 1;
  int64_t freeze_after = -1;  // Negative for never.
  // For SGHMC.
  double momentum = 0;
};

// What is the same for every element, worked out in float64 and rounded once.
template <class Real>
struct StepFactors {
  explicit StepFactors(const SamplerStep& step)
      : learning_rate(step.learning_rate),
        prior_pull(1 / (step.data_size * step.prior_stddev * step.prior_stddev)),
        kept(step.sampler == Sampler::kSghmc ? step.momentum : step.rho),
        added(1 - step.rho),
        epsilon(step.epsilon),
        noise_scale(std::sqrt(2 * (step.sampler == Sampler::kSghmc ? 1 - step.momentum : 1) *
                              step.learning_rate * step.temperature / step.data_size)),
        first(step.step == 0),
        frozen(step.sampler == Sampler::kPsgld && step.freeze_after >= 0 &&
               step.step >= step.freeze_after) {}

  Real learning_rate, prior_pull;
  Real kept, added;  // The shares of the old slot and of the new square in the new slot.
  Real epsilon, noise_scale;
  bool first, frozen;
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_OPTIMIZERS_STEP_H_
