// The kernel of a dense sampler step. Its arithmetic is that of cc/core/optimizers/rules-inl.h.
#ifndef TF_PLUGIN_CC_CORE_CUDA_SAMPLER_DEVICE_H_
#define TF_PLUGIN_CC_CORE_CUDA_SAMPLER_DEVICE_H_

#include <cmath>
#include <cstdint>

#include "cc/core/cuda/noise-device.h"
#include "cc/core/cuda/numbers-device.h"
#include "cc/core/cuda/sampler_arguments.h"

namespace tf_plugin::cuda {

// Up to four neighbouring elements, moved by one instruction where they are whole and aligned.
template <class T>
struct alignas(4 * sizeof(T)) Quad {
  static TF_PLUGIN_INLINE bool IsWhole(const T* at, int64_t count) {
    return count >= 4 && reinterpret_cast<uint64_t>(at) % sizeof(Quad) == 0;
  }

  static TF_PLUGIN_INLINE Quad Load(const T* from, int64_t count) {
    if (IsWhole(from, count)) return *reinterpret_cast<const Quad*>(from);
    Quad quad = {};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (i < count) quad.values[i] = from[i];
    }
    return quad;
  }

  TF_PLUGIN_INLINE void Store(T* to, int64_t count) const {
    if (IsWhole(to, count)) {
      *reinterpret_cast<Quad*>(to) = *this;
      return;
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (i < count) to[i] = values[i];
    }
  }

  T values[4];
};

template <Sampler kSampler, class T, int kCapacity>
struct SamplerKernel {
  using Real = Wide<T>;
  using Arguments = SamplerArguments<Real, kCapacity>;
  static constexpr bool kHasSlot = kSampler != Sampler::kSgld;

  static TF_PLUGIN_INLINE void Run(const Arguments& arguments, Thread thread) {
    const SamplerOperand& operand = OperandOf(arguments, thread.block);
    const int64_t quad = int64_t{thread.block - operand.first_block} * kBlockThreads + thread.index;
    const int64_t left = operand.size - 4 * quad;
    if (left <= 0) return;
    T* weights = static_cast<T*>(operand.weights) + 4 * quad;
    Real* slot = kHasSlot ? static_cast<Real*>(operand.slot) + 4 * quad : nullptr;

    // The loads come first, so that the noise is made while they are under way.
    Quad<T> w = Quad<T>::Load(weights, left);
    const Quad<T> g = Quad<T>::Load(static_cast<const T*>(operand.gradient) + 4 * quad, left);
    Quad<Real> s = {};
    if constexpr (kHasSlot) s = Quad<Real>::Load(slot, left);
    const StepFactors<Real>& factors = arguments.factors;
    float noise[4] = {};
    if (factors.noise_scale != 0) DrawFour(arguments.seed, arguments.step, operand.id, quad, noise);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      w.values[i] =
          Narrow<T>(Update(factors, Widen(w.values[i]), Widen(g.values[i]), noise[i], s.values[i]));
    }
    w.Store(weights, left);
    if (kHasSlot && !factors.frozen) s.Store(slot, left);
  }

  static TF_PLUGIN_INLINE const SamplerOperand& OperandOf(const Arguments& arguments,
                                                          uint32_t block) {
    int low = 0, high = arguments.count;
    while (high - low > 1) {
      const int middle = (low + high) / 2;
      (arguments.operands[middle].first_block <= block ? low : high) = middle;
    }
    return arguments.operands[low];
  }

  // Returns the new weight.
  static TF_PLUGIN_INLINE Real Update(const StepFactors<Real>& factors, Real weight, Real gradient,
                                      Real noise, Real& slot) {
    const Real g =
        factors.prior_pull == 0 ? gradient : std::fma(weight, factors.prior_pull, gradient);
    Real rate = factors.learning_rate, jitter = factors.noise_scale * noise;
    if constexpr (kSampler == Sampler::kPsgld) {
      if (!factors.frozen) {
        slot = factors.first ? g * g : std::fma(factors.kept, slot, factors.added * (g * g));
      }
      const Real preconditioner = 1 / (factors.epsilon + std::sqrt(slot));
      rate *= preconditioner;
      jitter *= std::sqrt(preconditioner);
    }
    Real change = std::fma(-rate, g, jitter);
    if constexpr (kSampler == Sampler::kSghmc) change = slot = std::fma(factors.kept, slot, change);
    return weight + change;
  }
};

}  // namespace tf_plugin::cuda

#endif  // TF_PLUGIN_CC_CORE_CUDA_SAMPLER_DEVICE_H_
