#include "cc/core/optimizers/sampler.h"

#include <algorithm>

#include "cc/core/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/core/optimizers/sampler.cc"
#include "hwy/foreach_target.h"

#include "cc/core/optimizers/rules-inl.h"
#include "cc/core/random/noise-inl.h"
#include "cc/core/simd/widen-inl.h"
#include "hwy/cache_control.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace {

constexpr int64_t kBlock = NoiseGenerator::kBlock;
constexpr int64_t kRowsAhead = 4;

// Walks over one variable a block at a time, so that noise and summed gradients stay in L1.
template <Sampler kSampler, class T>
class Stepper {
 public:
  Stepper(const SamplerStep& step, const SamplerVariable& variable)
      : rule_(step),
        generator_({static_cast<uint64_t>(step.seed), static_cast<uint64_t>(step.step),
                    static_cast<uint64_t>(variable.id)}),
        weights_(static_cast<T*>(variable.weights)),
        slot_(static_cast<Real*>(variable.slot)),
        gradient_(static_cast<const T*>(variable.gradient)) {}

  void Dense(int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += kBlock) {
      const int64_t count = std::min(kBlock, end - first);
      const int64_t ahead = std::min(2 * kBlock, end - first - count);
      Update(first, count, gradient_ + first, ahead, ahead);
    }
  }

  void Sparse(const SparseRows& sparse, int64_t begin, int64_t end) {
    const std::vector<int64_t>& rows = sparse.rows;
    size_t next =
        std::lower_bound(rows.begin(), rows.end(), begin / sparse.row_size) - rows.begin();
    Real sums[kBlock];
    for (int64_t first = begin; first < end; first += kBlock) {
      const int64_t count = std::min(kBlock, end - first);
      const Real* gradient = kZeros<Real>;
      for (; next < rows.size() && rows[next] * sparse.row_size < first + count; ++next) {
        if (gradient != sums) std::fill_n(sums, count, Real{0});
        gradient = sums;
        const int64_t row_begin = rows[next] * sparse.row_size;
        const int64_t from = std::max(first, row_begin);
        const int64_t to = std::min(first + count, row_begin + sparse.row_size);
        AddSlices(sparse, next, from - row_begin, to - from, sums + (from - first));
        if (to < row_begin + sparse.row_size) break;  // The row goes on in the next block.
      }
      Update(first, count, gradient, std::min(2 * kBlock, end - first - count), 0);
    }
  }

  void Lazy(const SparseRows& sparse, int64_t begin, int64_t end) {
    const int64_t last = sparse.rows.size() - 1;
    Real sums[kBlock];
    for (int64_t count; begin < end; begin += count) {
      const int64_t touched = begin / sparse.row_size, column = begin % sparse.row_size;
      count = std::min({kBlock, sparse.row_size - column, end - begin});
      std::fill_n(sums, count, Real{0});
      AddSlices(sparse, touched, column, count, sums);
      const int64_t row = sparse.rows[touched];
      const int64_t later_row = sparse.rows[std::min(touched + kRowsAhead, last)];
      Update(row * sparse.row_size + column, count, sums, (later_row - row) * sparse.row_size, 0);
    }
  }

 private:
  using Real = Wide<T>;
  using D = hn::ScalableTag<Real>;
  static constexpr int64_t kLanes = hn::MaxLanes(D());
  static constexpr bool kHasSlot = Rule<kSampler, Real>::kHasSlot;
  template <class U>
  static constexpr U kZeros[kBlock] = {};

  void AddSlices(const SparseRows& sparse, int64_t touched, int64_t column, int64_t count,
                 Real* sums) const {
    const D d;
    for (int64_t k = sparse.starts[touched]; k < sparse.starts[touched + 1]; ++k) {
      const T* slice = gradient_ + sparse.slices[k] * sparse.row_size + column;
      int64_t i = 0;
      for (; i + kLanes <= count; i += kLanes) {
        hn::StoreU(hn::Add(hn::LoadU(d, sums + i), LoadWide(d, slice + i)), d, sums + i);
      }
      for (; i < count; ++i) sums[i] += Widen(slice[i]);
    }
  }

  // Memory that lies `ahead` elements further on arrives while the next noise is being made.
  template <class G>
  HWY_NOINLINE void Update(int64_t first, int64_t count, const G* gradient, int64_t ahead,
                           int64_t gradient_ahead) {
    const D d;
    const auto rule = rule_;  // A local copy cannot alias the stores, so it stays in registers.
    const float* noise = rule.has_noise() ? generator_.Generate(first, count) : kZeros<float>;
    T* weights = weights_ + first;
    Real* slot = kHasSlot ? slot_ + first : nullptr;
    int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes) {
      hwy::Prefetch(weights + i + ahead);
      hwy::Prefetch(gradient + i + gradient_ahead);
      if constexpr (kHasSlot) hwy::Prefetch(slot + i + ahead);
      auto w = LoadWide(d, weights + i);
      auto s = kHasSlot ? LoadWide(d, slot + i) : hn::Zero(d);
      rule.Update(LoadWide(d, gradient + i), LoadWide(d, noise + i), w, s);
      StoreNarrow(w, d, weights + i);
      if (rule.writes_slot()) StoreNarrow(s, d, slot + i);
    }
    if (const int64_t tail = count - i; tail > 0) {
      auto w = LoadWideN(d, weights + i, tail);
      auto s = kHasSlot ? LoadWideN(d, slot + i, tail) : hn::Zero(d);
      rule.Update(LoadWideN(d, gradient + i, tail), LoadWide(d, noise + i), w, s);
      StoreNarrowN(w, d, weights + i, tail);
      if (rule.writes_slot()) StoreNarrowN(s, d, slot + i, tail);
    }
  }

  Rule<kSampler, Real> rule_;
  NoiseGenerator generator_;
  T* weights_;
  Real* slot_;
  const T* gradient_;
};

template <Sampler kSampler, class T>
void Apply(const SamplerStep& step, const SamplerVariable& variable, int64_t begin, int64_t end) {
  Stepper<kSampler, T> stepper(step, variable);
  if (variable.rows == nullptr) return stepper.Dense(begin, end);
  if (variable.lazy) return stepper.Lazy(*variable.rows, begin, end);
  stepper.Sparse(*variable.rows, begin, end);
}

template <class T>
void ApplyTyped(const SamplerStep& step, const SamplerVariable& variable, int64_t begin,
                int64_t end) {
  switch (step.sampler) {
    case Sampler::kSgld:
      return Apply<Sampler::kSgld, T>(step, variable, begin, end);
    case Sampler::kPsgld:
      return Apply<Sampler::kPsgld, T>(step, variable, begin, end);
    case Sampler::kSghmc:
      return Apply<Sampler::kSghmc, T>(step, variable, begin, end);
  }
}

}  // namespace

void ApplySampler(const SamplerStep& step, const SamplerVariable& variable, int64_t begin,
                  int64_t end) {
  if (begin >= end) return;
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
      return;  // The op definitions admit no other type.
  }
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_plugin {

void ApplySampler(const SamplerStep& step, const SamplerVariable& variable, int64_t begin,
                  int64_t end, InstructionSet instruction_set) {
  TF_PLUGIN_DISPATCH(instruction_set, ApplySampler)(step, variable, begin, end);
}

}  // namespace tf_plugin
#endif
