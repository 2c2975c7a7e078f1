// The kernels of layers on seeded random shapes, against plain loops in double. Every array ends at
// a fence, and every result must be the same on one thread and on many.
#include <cmath>
#include <cstring>
#include <functional>
#include <memory>
#include <numeric>
#include <random>
#include <vector>

#include "cc/core/nn/attention.h"
#include "cc/core/nn/batch_norm.h"
#include "cc/core/nn/convolution.h"
#include "cc/core/nn/cross_entropy.h"
#include "cc/core/nn/pooling.h"
#include "cc/core/nn/recurrence.h"
#include "tests/cc/check.h"

namespace tf_plugin::nn {
namespace {

using Doubles = std::vector<double>;
using Arrays = std::vector<float*>;
std::mt19937 generator;

int64_t Pick(std::vector<int64_t> choices) { return choices[generator() % choices.size()]; }
int64_t AnySize() { return Pick({1, 2, 3, 5, 8, 13, 16, 17, 33, 70}); }
double Random() { return generator() * 0x1p-31 - 1; }

// `run(inputs, output, upstream, gradients, machine)` makes both passes. Each gradient is compared
// with the reference's slope along a random direction.
void Check(InstructionSet instruction_set, const std::vector<int64_t>& sizes,
           const std::function<Doubles(const std::vector<Doubles>&)>& reference,
           const std::function<void(Arrays, float*, float*, Arrays, const Machine&)>& run) {
  std::vector<std::unique_ptr<FencedArray<float>>> owned;
  const auto make = [&](int64_t size) {
    float* const data = owned.emplace_back(new FencedArray<float>(size))->data();
    std::generate_n(data, size, Random);
    return data;
  };
  Arrays inputs, gradients[2];
  std::vector<Doubles> wide;
  for (const int64_t size : sizes) {
    inputs.push_back(make(size));
    wide.emplace_back(inputs.back(), inputs.back() + size);
    for (Arrays& own : gradients) own.push_back(make(size));
  }
  const Doubles expected = reference(wide);
  const int64_t size = expected.size();
  float *const upstream = make(size), *const outputs[] = {make(size), make(size)};
  run(inputs, outputs[0], upstream, gradients[0], {{}, instruction_set});
  run(inputs, outputs[1], upstream, gradients[1], {Many(), instruction_set});
  CHECK(std::equal(outputs[0], outputs[0] + size, outputs[1]));
  for (int64_t i = 0; i < size; ++i) {
    CHECK(std::abs(outputs[0][i] - expected[i]) < 2e-4 + 1e-5 * std::abs(expected[i]));
  }
  for (size_t k = 0; k < sizes.size(); ++k) {
    const float* const gradient = gradients[0][k];
    CHECK(std::equal(gradient, gradient + sizes[k], gradients[1][k]));
    constexpr double kStep = 1e-8;
    std::vector<Doubles> moved = wide;
    double ours = 0, theirs = 0, squares = 1;
    for (int64_t i = 0; i < sizes[k]; ++i) {
      const double direction = Random();
      moved[k][i] += kStep * direction;
      ours += gradient[i] * direction;
      squares += gradient[i] * gradient[i];
    }
    const Doubles after = reference(moved);
    for (int64_t i = 0; i < size; ++i) theirs += (after[i] - expected[i]) / kStep * upstream[i];
    CHECK(std::abs(ours - theirs) < 3e-4 * std::sqrt(squares));
  }
}

Axis AnyAxis(int64_t most_dilation) {
  Axis a{Pick({1, 2, 5, 9, 19}),   0, Pick({1, 1, 2, 3}), Pick({1, 1, 2, 3}),
         Pick({1, most_dilation}), 0};
  a.outputs = (a.inputs + a.stride - 1) / a.stride;
  a.padding =
      std::max<int64_t>((a.outputs - 1) * a.stride + (a.taps - 1) * a.dilation + 1 - a.inputs, 0) /
      2;
  return a;
}

// Calls `visit(output pixel, input pixel, tap)` wherever a tap falls inside the input.
template <class Visit>
void ForEachTap(const Window& w, const Visit& visit) {
  const Axis &d = w.down, &a = w.across;
  for (int64_t out = 0; out < w.batch * d.outputs * a.outputs; ++out) {
    for (int64_t tap = 0; tap < d.taps * a.taps; ++tap) {
      const int64_t y =
          out / a.outputs % d.outputs * d.stride - d.padding + tap / a.taps * d.dilation;
      const int64_t x = out % a.outputs * a.stride - a.padding + tap % a.taps * a.dilation;
      if (y < 0 || y >= d.inputs || x < 0 || x >= a.inputs) continue;
      visit(out, (out / a.outputs / d.outputs * d.inputs + y) * a.inputs + x, tap);
    }
  }
}

int64_t Inputs(const Window& w) { return w.batch * w.down.inputs * w.across.inputs; }
int64_t Outputs(const Window& w) { return w.batch * w.down.outputs * w.across.outputs; }

void CheckConvolution(InstructionSet instruction_set, const Convolution& c) {
  const int64_t inputs = c.inputs / c.groups, outputs = c.outputs / c.groups;
  const int64_t weights = c.window.down.taps * c.window.across.taps * inputs * c.outputs;
  const auto reference = [&](const std::vector<Doubles>& given) {
    Doubles y(Outputs(c.window) * c.outputs);
    for (size_t i = 0; i < y.size(); ++i) y[i] = given[2][i % c.outputs];
    ForEachTap(c.window, [&](int64_t out, int64_t in, int64_t tap) {
      for (int64_t o = 0; o < c.outputs; ++o) {
        const double* const x = &given[0][in * c.inputs + o / outputs * inputs];
        const double* const filter = &given[1][tap * inputs * c.outputs + o];
        for (int64_t i = 0; i < inputs; ++i) y[out * c.outputs + o] += x[i] * filter[i * c.outputs];
      }
    });
    return y;
  };
  Check(instruction_set, {Inputs(c.window) * c.inputs, weights, c.outputs}, reference,
        [&](Arrays in, float* y, float* upstream, Arrays of, const Machine& machine) {
          Convolve(c, in[0], in[1], {nullptr, in[2]}, y, machine);
          ConvolveBackwards(c, upstream, in[1], {}, of[0], machine);
          FilterGradient(c, in[0], upstream, of[1], machine);
          FinishBackward(Activation::kNone, y, upstream, Outputs(c.window), c.outputs, nullptr,
                         of[2], machine);
        });
}

void ConvolutionsAndProducts(InstructionSet instruction_set) {
  for (int round = 0; round < 40; ++round) {
    const int64_t groups = Pick({1, 1, 2, AnySize()});
    const int64_t inputs = groups > 2 ? 1 : AnySize(), outputs = groups > 2 ? 1 : AnySize();
    CheckConvolution(instruction_set, {{Pick({0, 1, 1, 2, 3}), AnyAxis(4), AnyAxis(2)},
                                       groups * inputs,
                                       groups * outputs,
                                       groups});
  }
  // Large enough for several blocks, patches and parts of a sum. One tap makes a dense layer.
  const Axis one{1, 1, 1, 1, 1, 0};
  for (const int64_t taps : {1, 3}) {
    CheckConvolution(instruction_set, {{2, one, {900, 900, taps, 1, 1, taps / 2}}, 9, 20, 1});
    CheckConvolution(instruction_set, {{1, one, {7, 7, taps, 1, 1, taps / 2}}, 320, 270, 1});
    CheckConvolution(instruction_set, {{1, one, {7, 7, taps, 1, 1, taps / 2}}, 256, 256, 1});
  }
  // These take Winograd's method, with odd sizes, with and without padding, and with a long sum.
  const Axis padded{9, 9, 3, 1, 1, 1}, plain{13, 11, 3, 1, 1, 0}, wide{60, 62, 3, 1, 1, 2};
  CheckConvolution(instruction_set, {{3, padded, plain}, 67, 70, 1});
  CheckConvolution(instruction_set, {{7, wide, plain}, 24, 25, 1});
  CheckConvolution(instruction_set, {{1, one, one}, 1700, 41, 1});
}

void Pooled(InstructionSet instruction_set) {
  for (int round = 0; round < 20; ++round) {
    const Pooling p{{Pick({0, 1, 3}), AnyAxis(1), AnyAxis(1)}, AnySize(), round % 2 == 0};
    const auto reference = [&](const std::vector<Doubles>& given) {
      Doubles y(Outputs(p.window) * p.channels), counts(Outputs(p.window));
      ForEachTap(p.window, [&](int64_t out, int64_t in, int64_t) {
        const double count = ++counts[out];
        for (int64_t c = 0; c < p.channels; ++c) {
          double &own = y[out * p.channels + c], x = given[0][in * p.channels + c];
          own = p.takes_largest && count > 1 ? std::max(own, x) : own + (x - own) / count;
        }
      });
      return y;
    };
    Check(instruction_set, {Inputs(p.window) * p.channels}, reference,
          [&](Arrays in, float* y, float* upstream, Arrays of, const Machine& machine) {
            Pool(p, in[0], y, machine);
            PoolBackward(p, in[0], y, upstream, of[0], machine);
          });
  }
}

void Normalised(InstructionSet instruction_set) {
  for (int round = 0; round < 12; ++round) {
    const int64_t rows = Pick({1, 3, 41, 1500}), n = AnySize(), summed = round % 2 * rows * n;
    const auto reference = [&](const std::vector<Doubles>& given) {
      Doubles y(rows * n), mean(n), variance(n);
      for (size_t i = 0; i < y.size(); ++i) mean[i % n] += given[0][i] / rows;
      for (size_t i = 0; i < y.size(); ++i) {
        y[i] = given[0][i] - mean[i % n];
        variance[i % n] += y[i] * y[i] / rows;
      }
      for (size_t i = 0; i < y.size(); ++i) {
        y[i] *= given[1][i % n] / std::sqrt(variance[i % n] + 0.125);
        y[i] = std::max(y[i] + given[2][i % n] + (summed ? given[3][i] : 0), 0.0);
      }
      return y;
    };
    Check(instruction_set, {rows * n, n, n, summed}, reference,
          [&](Arrays in, float* y, float* upstream, Arrays of, const Machine& machine) {
            const BatchNorm norm{
                in[0], rows, n, 0.125, {in[1], in[2], summed ? in[3] : nullptr, Activation::kRelu}};
            const FencedArray<float> mean(n), variance(n), zeros(n);
            BatchNormForward(norm, y, mean.data(), variance.data(), machine);
            BatchNormBackward(norm, y, mean.data(), variance.data(),
                              {upstream, zeros.data(), zeros.data(), of[0], of[1], of[2],
                               summed ? of[3] : nullptr},
                              machine);
          });
  }
}

void DenseEntropy(InstructionSet instruction_set) {
  for (int round = 0; round < 8; ++round) {
    const int64_t rows = Pick({0, 1, 7, 40}), inputs = AnySize(), classes = AnySize();
    std::vector<int64_t> labels(rows);
    for (int64_t& label : labels) label = generator() % classes;
    const auto reference = [&](const std::vector<Doubles>& given) {
      Doubles losses(rows);
      for (int64_t r = 0; r < rows; ++r) {
        double sum = 0;
        for (int64_t c = 0; c < classes; ++c) {
          const double* const x = &given[0][r * inputs];
          const double logit =
              std::inner_product(x, x + inputs, &given[1][c * inputs], given[2][c]);
          sum += std::exp(logit);
          if (c == labels[r]) losses[r] = -logit;
        }
        losses[r] += std::log(sum);
      }
      return losses;
    };
    Check(instruction_set, {rows * inputs, classes * inputs, classes}, reference,
          [&](Arrays in, float* y, float* upstream, Arrays of, const Machine& machine) {
            const FencedArray<float> logits(rows * classes), statistics(2 * rows);
            const Dense dense{in[0], in[1], rows, inputs, classes, true};
            const CrossEntropy entropy{logits.data(), labels.data(), nullptr, rows, classes};
            DenseForward(dense, {nullptr, in[2]}, logits.data(), machine);
            CrossEntropyForward(entropy, y, statistics.data(), machine);
            DenseCrossEntropyBackward(dense, entropy, statistics.data(), upstream, of[0], of[1],
                                      of[2], machine);
          });
  }
}

void Attended(InstructionSet instruction_set) {
  for (int round = 0; round < 12; ++round) {
    const int64_t heads = Pick({1, 2}), queries = Pick({0, 1, 7, 55}), keys = Pick({1, 9, 60, 270});
    const int64_t size = Pick({1, 5, 17}), value_size = AnySize(), scores = heads * queries * keys;
    const bool is_causal = round % 2;
    const Dropout dropout(round, 7, round % 3 * 0.25, 1.5);
    const FencedArray<bool> mask(queries * keys);
    for (bool& seen : mask) seen = generator() % 3;
    const FencedArray<float> gains(scores);
    std::fill(gains.begin(), gains.end(), 1.0f);
    Drop(dropout, gains.data(), scores, gains.data(), {Many(), instruction_set});
    const auto reference = [&](const std::vector<Doubles>& given) {
      Doubles y(queries * heads * value_size);
      for (int64_t row = 0; row < queries * heads; ++row) {
        const int64_t q = row / heads, h = row % heads, first = (h * queries + q) * keys;
        double sum = 1e-300;
        for (int64_t k = 0; k < keys; ++k) {
          if (!mask[q * keys + k] || (is_causal && k > q)) continue;
          const double* const query = &given[0][row * size];
          const double product =
              std::inner_product(query, query + size, &given[1][(k * heads + h) * size], 0.0);
          const double weight = std::exp(0.5 * product + given[3][first + k]);
          sum += weight;
          for (int64_t i = 0; i < value_size; ++i) {
            y[row * value_size + i] +=
                weight * gains[first + k] * given[2][(k * heads + h) * value_size + i];
          }
        }
        for (int64_t i = 0; i < value_size; ++i) y[row * value_size + i] /= sum;
      }
      return y;
    };
    Check(instruction_set,
          {queries * heads * size, keys * heads * size, keys * heads * value_size, scores},
          reference, [&](Arrays in, float* y, float* upstream, Arrays of, const Machine& machine) {
            const Attention a{in[0],
                              in[1],
                              in[2],
                              1,
                              queries,
                              keys,
                              heads,
                              size,
                              value_size,
                              0.5,
                              {in[3], {0, queries * keys, keys, 1}},
                              {mask.data(), {0, 0, keys, 1}},
                              is_causal,
                              false,
                              dropout};
            const FencedArray<float> statistics(2 * heads * queries);
            Attend(a, y, statistics.data(), machine);
            AttendBackward(a, y, statistics.data(), {upstream, of[0], of[1], of[2], of[3]},
                           machine);
          });
  }
}

// One step of one example, which updates `h` and `c`.
void Step(Cell cell, const double* x, const Doubles& kernel, Doubles& h, Doubles& c) {
  const int64_t n = h.size(), width = kernel.size() / n;
  const auto product = [&](const Doubles& state, int64_t column) {
    double sum = 0;
    for (int64_t i = 0; i < n; ++i) sum += state[i] * kernel[i * width + column];
    return sum;
  };
  const Doubles before = h;
  const auto gate = [&](int64_t j) { return 1 / (1 + std::exp(-x[j] - product(before, j))); };
  Doubles reset(n);
  for (int64_t j = 0; j < n; ++j) reset[j] = gate(n + j) * before[j];
  for (int64_t j = 0; j < n; ++j) {
    double recurrent = product(cell == Cell::kGruResetBefore ? reset : before, 2 * n + j);
    if (cell == Cell::kGruResetAfter) recurrent *= gate(n + j);
    const double candidate = std::tanh(x[2 * n + j] + recurrent);
    if (cell == Cell::kLstm) {
      c[j] = gate(n + j) * c[j] + gate(j) * candidate;
      h[j] = gate(3 * n + j) * std::tanh(c[j]);
    } else {
      h[j] = gate(j) * before[j] + (1 - gate(j)) * candidate;
    }
  }
}

void Recurrent(InstructionSet instruction_set) {
  for (int round = 0; round < 12; ++round) {
    const Cell cell = static_cast<Cell>(round % 3);
    const int64_t batch = Pick({0, 1, 7, 50}), steps = Pick({1, 4}), n = Pick({1, 3, 8, 19});
    const int64_t width = (cell == Cell::kLstm ? 4 : 3) * n, c_size = (cell == Cell::kLstm) * n;
    const FencedArray<bool> mask(batch * steps);
    for (bool& counts : mask) counts = generator() % 4;
    const auto reference = [&](const std::vector<Doubles>& given) {
      Doubles y;
      for (int64_t b = 0; b < batch; ++b) {
        Doubles h(given[2].begin() + b * n, given[2].begin() + (b + 1) * n);
        Doubles c(given[3].begin() + b * c_size, given[3].begin() + (b + 1) * c_size);
        for (int64_t step = 0; step < steps; ++step) {
          const int64_t row = b * steps + (round % 2 ? steps - 1 - step : step);
          if (mask[row]) Step(cell, &given[0][row * width], given[1], h, c);
          y.insert(y.end(), h.begin(), h.end());
        }
      }
      return y;
    };
    Check(instruction_set, {batch * steps * width, n * width, batch * n, batch * c_size}, reference,
          [&](Arrays in, float* y, float* upstream, Arrays of, const Machine& machine) {
            const Recurrence r{cell,  batch,       steps, n,    round % 2 == 1,
                               in[1], mask.data(), in[2], in[3]};
            const FencedArray<float> h(batch * n), c(batch * c_size), zeros(batch * n);
            const FencedArray<float> kept(batch * steps * r.kept() * n);
            Recur(r, in[0], nullptr, y, h.data(), c.data(), kept.data(), machine);
            RecurBackward(
                r, y, kept.data(),
                {upstream, zeros.data(), zeros.data(), of[0], of[1], nullptr, of[2], of[3]},
                machine);
          });
  }
}

}  // namespace
}  // namespace tf_plugin::nn

int main() {
  using namespace tf_plugin::nn;
  tf_plugin::OnEveryInstructionSet(ConvolutionsAndProducts, Pooled, Normalised, DenseEntropy,
                                   Attended, Recurrent);
}
