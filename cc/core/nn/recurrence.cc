#include "cc/core/nn/recurrence.h"

#include <algorithm>

#include "cc/core/nn/dense.h"
#include "cc/core/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/core/nn/recurrence.cc"
#include "hwy/foreach_target.h"

#include "cc/core/nn/blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {

namespace {

using nn::Cell;
constexpr int64_t kMostRows = 48;

// Some columns of the recurrent kernel, or their transpose.
PackedMatrix<float> PackColumns(const nn::Recurrence& r, nn::Range gates, bool transposed,
                                const Workers& workers) {
  const int64_t columns = gates.size() * r.units;
  PackedMatrix<float> packed(transposed ? columns : r.units, transposed ? r.units : columns);
  nn::ForRanges(packed.panels(), packed.depth() * kWidth, workers, [&](nn::Range panels) HWY_ATTR {
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      packed.Pack(panel, r.kernel + gates.begin * r.units, r.gates() * r.units, transposed);
    }
  });
  return packed;
}

// The gates whose product is with h itself. The others' is with h after the reset gate.
int64_t DirectGates(const nn::Recurrence& r) {
  return r.cell == Cell::kGruResetBefore ? 2 : r.gates();
}

// Examples are independent, so each task takes some through all their steps.
template <class Work>
void ForEachGroup(const nn::Recurrence& r, const Workers& workers, const Work& work) {
  const double cycles = 1.0 * r.batch * r.steps * r.units * (r.units + 32) / 4;
  const int64_t wanted = std::min({nn::TasksFor(cycles, workers), int64_t{workers.count}, r.batch});
  const int64_t groups = std::max(wanted, hwy::DivCeil(r.batch, kMostRows));
  workers.for_each(groups, [&](int64_t i) HWY_ATTR { work(nn::Piece(r.batch, i, groups)); });
}

// Where one step of one example lies, in rows.
struct Place {
  Place(const nn::Recurrence& r, int64_t example, int64_t step)
      : output(example * r.steps + step),
        input(example * r.steps + (r.backwards ? r.steps - 1 - step : step)),
        is_masked(r.mask && !r.mask[input]) {}

  int64_t output, input;
  bool is_masked;
};

const float* PreviousH(const nn::Recurrence& r, const float* sequence, int64_t example,
                       int64_t step) {
  return step == 0 ? r.first_h + example * r.units
                   : sequence + (example * r.steps + step - 1) * r.units;
}

const float* PreviousC(const nn::Recurrence& r, const float* kept, int64_t example, int64_t step) {
  return step == 0 ? r.first_c + example * r.units
                   : kept + ((example * r.steps + step - 1) * r.kept() + 4) * r.units;
}

// Short loops overlap their long chains of latency better than one long one.
template <bool kSigmoid>
HWY_INLINE void Activate(const float* input, float* gates, int64_t size) {
  ForEachVector<float>(size, [=](auto v) HWY_ATTR {
    const Vector sum = hn::Add(v.Load(input), v.Load(gates));
    v.Store(kSigmoid ? Sigmoid(Floats(), sum) : Tanh(Floats(), sum), gates);
  });
}

void LstmStep(const float* input, const float* c_before, int64_t n, float* kept, float* h) {
  Activate<true>(input, kept, 2 * n);
  Activate<false>(input + 2 * n, kept + 2 * n, n);
  Activate<true>(input + 3 * n, kept + 3 * n, n);
  ForEachVector<float>(n, [=](auto v) HWY_ATTR {
    const Vector added = hn::Mul(v.Load(kept), v.Load(kept + 2 * n));
    const Vector c = hn::MulAdd(v.Load(kept + n), v.Load(c_before), added);
    v.Store(c, kept + 4 * n);
    v.Store(hn::Mul(v.Load(kept + 3 * n), Tanh(Floats(), c)), h);
  });
}

void GruReset(Cell cell, const float* input, const float* h_before, int64_t n, float* kept) {
  Activate<true>(input, kept, 2 * n);
  ForEachVector<float>(n, [=](auto v) HWY_ATTR {
    if (cell == Cell::kGruResetAfter) {
      v.Store(v.Load(kept + 2 * n), kept + 3 * n);
      v.Store(hn::Mul(v.Load(kept + n), v.Load(kept + 2 * n)), kept + 2 * n);
    } else {
      v.Store(hn::Mul(v.Load(kept + n), v.Load(h_before)), kept + 3 * n);
    }
  });
}

void GruUpdate(const float* input, const float* h_before, int64_t n, float* kept, float* h) {
  Activate<false>(input + 2 * n, kept + 2 * n, n);
  ForEachVector<float>(n, [=](auto v) HWY_ATTR {
    const Vector z = v.Load(kept), rest = hn::Sub(hn::Set(Floats(), 1), z);
    v.Store(hn::MulAdd(z, v.Load(h_before), hn::Mul(rest, v.Load(kept + 2 * n))), h);
  });
}

void Recur(const nn::Recurrence& r, const float* inputs, const float* bias, float* sequence,
           float* last_h, float* last_c, float* kept, const Workers& workers) {
  const int64_t n = r.units, width = r.gates() * n, direct = DirectGates(r);
  const PackedMatrix<float> weights = PackColumns(r, {0, direct}, false, workers);
  const PackedMatrix<float> late_weights = PackColumns(r, {direct, r.gates()}, false, workers);
  ForEachGroup(r, workers, [&](nn::Range examples) HWY_ATTR {
    for (int64_t step = 0; step < r.steps; ++step) {
      const float *before[kMostRows], *input[kMostRows], *c_before[kMostRows], *reset[kMostRows];
      float *own[kMostRows], *h[kMostRows], *candidate[kMostRows];
      int64_t count = 0;
      for (int64_t example = examples.begin; example < examples.end; ++example) {
        const Place place(r, example, step);
        before[count] = PreviousH(r, sequence, example, step);
        c_before[count] = r.cell == Cell::kLstm ? PreviousC(r, kept, example, step) : nullptr;
        input[count] = inputs + place.input * width;
        own[count] = kept + place.output * r.kept() * n;
        h[count] = sequence + place.output * n;
        candidate[count] = own[count] + 2 * n;
        reset[count] = own[count] + 3 * n;
        if (place.is_masked) {
          std::copy_n(before[count], n, h[count]);
          std::fill_n(own[count], r.kept() * n, 0.0f);
          if (c_before[count]) std::copy_n(c_before[count], n, own[count] + 4 * n);
        } else {
          Prefetch(input[count++], width);
        }
      }
      weights.AddProducts(before, own, count, true);
      for (int64_t i = 0; i < count; ++i) {
        if (bias) AddTo(own[i], bias, direct * n);
        if (r.cell == Cell::kLstm) {
          LstmStep(input[i], c_before[i], n, own[i], h[i]);
        } else {
          GruReset(r.cell, input[i], before[i], n, own[i]);
        }
      }
      if (r.cell == Cell::kLstm) continue;
      late_weights.AddProducts(reset, candidate, count, true);
      for (int64_t i = 0; i < count; ++i) GruUpdate(input[i], before[i], n, own[i], h[i]);
    }
    for (int64_t example = examples.begin; example < examples.end; ++example) {
      std::copy_n(PreviousH(r, sequence, example, r.steps), n, last_h + example * n);
      if (r.cell != Cell::kLstm) continue;
      std::copy_n(PreviousC(r, kept, example, r.steps), n, last_c + example * n);
    }
  });
}

HWY_INLINE Vector SigmoidSlope(Vector y) { return hn::Mul(y, hn::Sub(hn::Set(Floats(), 1), y)); }
HWY_INLINE Vector TanhSlope(Vector y) { return hn::NegMulAdd(y, y, hn::Set(Floats(), 1)); }

// These turn the gradients of a step's states into the part of the previous states' gradients that
// does not pass through a product.
void LstmStepBack(const float* kept, const float* c_before, int64_t n, float* of_h, float* of_c,
                  float* of_gates) {
  ForEachVector<float>(n, [=](auto v) HWY_ATTR {
    const Vector i = v.Load(kept), f = v.Load(kept + n), g = v.Load(kept + 2 * n);
    const Vector o = v.Load(kept + 3 * n), squashed = Tanh(Floats(), v.Load(kept + 4 * n));
    const Vector dh = v.Load(of_h);
    const Vector dc = hn::MulAdd(hn::Mul(dh, o), TanhSlope(squashed), v.Load(of_c));
    v.Store(hn::Mul(hn::Mul(dc, g), SigmoidSlope(i)), of_gates);
    v.Store(hn::Mul(hn::Mul(dc, v.Load(c_before)), SigmoidSlope(f)), of_gates + n);
    v.Store(hn::Mul(hn::Mul(dc, i), TanhSlope(g)), of_gates + 2 * n);
    v.Store(hn::Mul(hn::Mul(dh, squashed), SigmoidSlope(o)), of_gates + 3 * n);
    v.Store(hn::Mul(dc, f), of_c);
    v.Store(hn::Zero(Floats()), of_h);
  });
}

void GruUpdateBack(const float* kept, const float* h_before, int64_t n, float* of_h,
                   float* of_gates) {
  ForEachVector<float>(n, [=](auto v) HWY_ATTR {
    const Vector z = v.Load(kept), candidate = v.Load(kept + 2 * n), dh = v.Load(of_h);
    v.Store(hn::Mul(hn::Mul(dh, hn::Sub(v.Load(h_before), candidate)), SigmoidSlope(z)), of_gates);
    v.Store(hn::Mul(hn::NegMulAdd(dh, z, dh), TanhSlope(candidate)), of_gates + 2 * n);
    v.Store(hn::Mul(dh, z), of_h);
  });
}

// If the reset gate came first, its place in `of_gates` holds the gradient of what it gave.
void GruResetBack(Cell cell, const float* kept, const float* h_before, int64_t n, float* of_h,
                  float* of_gates, float* of_products) {
  ForEachVector<float>(n, [=](auto v) HWY_ATTR {
    const bool after = cell == Cell::kGruResetAfter;
    const Vector reset = v.Load(kept + n), given = v.Load(of_gates + (after ? 2 * n : n));
    const Vector gated = v.Load(after ? kept + 3 * n : h_before);
    const Vector of_reset = hn::Mul(hn::Mul(given, gated), SigmoidSlope(reset));
    v.Store(of_reset, of_gates + n);
    if (after) {
      v.Store(v.Load(of_gates), of_products);
      v.Store(of_reset, of_products + n);
      v.Store(hn::Mul(given, reset), of_products + 2 * n);
    } else {
      v.Store(hn::MulAdd(given, reset, v.Load(of_h)), of_h);
    }
  });
}

// Also fills, in the order of the inputs, what each step multiplied by the kernel and the gradients
// of those products.
void RecurBack(const nn::Recurrence& r, const float* sequence, const float* kept,
               const nn::RecurrenceGradients& g, float* factors, float* of_products,
               const Workers& workers) {
  const int64_t n = r.units, width = r.gates() * n, direct = DirectGates(r);
  const int64_t factor_width = (direct < r.gates() ? 2 : 1) * n;
  const PackedMatrix<float> weights = PackColumns(r, {0, direct}, true, workers);
  const PackedMatrix<float> late_weights = PackColumns(r, {direct, r.gates()}, true, workers);
  std::copy_n(g.of_last_h, r.batch * n, g.of_first_h);
  if (r.cell == Cell::kLstm) std::copy_n(g.of_last_c, r.batch * n, g.of_first_c);
  ForEachGroup(r, workers, [&](nn::Range examples) HWY_ATTR {
    for (int64_t step = r.steps - 1; step >= 0; --step) {
      const float *before[kMostRows], *own[kMostRows], *of_candidate[kMostRows];
      float *of_h[kMostRows], *of_gates[kMostRows], *of_reset[kMostRows], *of_product[kMostRows];
      int64_t count = 0;
      for (int64_t example = examples.begin; example < examples.end; ++example) {
        const Place place(r, example, step);
        const int64_t i = count;
        before[i] = PreviousH(r, sequence, example, step);
        own[i] = kept + place.output * r.kept() * n;
        of_h[i] = g.of_first_h + example * n;
        of_gates[i] = g.of_inputs + place.input * width;
        of_product[i] = of_products + place.input * width;
        of_reset[i] = of_gates[i] + n;
        of_candidate[i] = of_gates[i] + 2 * n;
        AddTo(of_h[i], g.of_sequence + place.output * n, n);
        float* const factor = factors + place.input * factor_width;
        if (place.is_masked) {
          std::fill_n(factor, factor_width, 0.0f);
          std::fill_n(of_gates[i], width, 0.0f);
          std::fill_n(of_product[i], width, 0.0f);
          continue;
        }
        if (step > 0) Prefetch(own[i] - r.kept() * n, r.kept() * n);
        std::copy_n(before[i], n, factor);
        std::copy_n(own[i] + 3 * n, factor_width - n, factor + n);
        if (r.cell == Cell::kLstm) {
          LstmStepBack(own[i], PreviousC(r, kept, example, step), n, of_h[i],
                       g.of_first_c + example * n, of_gates[i]);
        } else {
          GruUpdateBack(own[i], before[i], n, of_h[i], of_gates[i]);
        }
        ++count;
      }
      late_weights.AddProducts(of_candidate, of_reset, count, true);
      for (int64_t i = 0; i < count && r.cell != Cell::kLstm; ++i) {
        GruResetBack(r.cell, own[i], before[i], n, of_h[i], of_gates[i], of_product[i]);
      }
      weights.AddProducts(of_product, of_h, count, false);
    }
  });
}

}  // namespace

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_plugin::nn {

void Recur(const Recurrence& recurrence, const float* inputs, const float* bias, float* sequence,
           float* last_h, float* last_c, float* kept, const Machine& machine) {
  if (recurrence.units == 0) return;
  TF_PLUGIN_DISPATCH(machine.instruction_set, Recur)(recurrence, inputs, bias, sequence, last_h,
                                                     last_c, kept, machine.workers);
}

void RecurBackward(const Recurrence& r, const float* sequence, const float* kept,
                   const RecurrenceGradients& g, const Machine& machine) {
  if (r.units == 0) return;
  const int64_t n = r.units, rows = r.batch * r.steps, width = r.gates() * n;
  const int64_t late = r.cell == Cell::kGruResetBefore ? n : 0, direct = width - late;
  const Buffer<float> factors(rows * (n + late));
  const Buffer<float> separate(r.cell == Cell::kGruResetAfter ? rows * width : 0);
  float* const of_products = r.cell == Cell::kGruResetAfter ? separate.data() : g.of_inputs;
  TF_PLUGIN_DISPATCH(machine.instruction_set, RecurBack)(r, sequence, kept, g, factors.data(),
                                                         of_products, machine.workers);
  const Matrix left{factors.data(), n + late, true}, right{of_products, width};
  Multiply({left, right, n, rows, direct, g.of_kernel, width}, machine);
  Multiply({{left.At(n, 0), left.stride, true},
            {right.At(0, direct), width},
            n,
            rows,
            late,
            g.of_kernel + direct,
            width},
           machine);
  FinishBackward(Activation::kNone, nullptr, of_products, rows, width, nullptr, g.of_bias, machine);
}

}  // namespace tf_plugin::nn
#endif
