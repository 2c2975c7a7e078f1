// Each area's work, shared among threads, gives the bits that one thread gives. `make sanitize`
// also runs this under ThreadSanitizer.
#include <atomic>
#include <cmath>
#include <thread>
#include <vector>

#include "cc/core/elementwise/evaluate.h"
#include "cc/core/image/warp.h"
#include "cc/core/image/warp_gradient.h"
#include "cc/core/optimizers/sampler.h"
#include "cc/core/trees/lstm.h"
#include "tests/cc/check.h"

namespace tf_plugin {
namespace {

using Floats = std::vector<float>;
constexpr int kThreads = 4;

Floats Ramp(int64_t size) {
  Floats values(size);
  for (int64_t i = 0; i < size; ++i) values[i] = 0.3f * std::sin(i + size);
  return values;
}

// Tasks are dealt out in turn, so neighbours run on different threads however few cores there are.
template <class Compute>
void CheckAgainstOneThread(const Compute& compute) {
  std::atomic<bool> shared = false;
  const Workers threads{kThreads, [&](int64_t tasks, const Workers::Task& task) {
                          if (tasks > 1) shared = true;
                          std::vector<std::thread> running;
                          for (int first = 0; first < kThreads; ++first) {
                            running.emplace_back([&, first] {
                              for (int64_t i = first; i < tasks; i += kThreads) task(i);
                            });
                          }
                          for (std::thread& thread : running) thread.join();
                        }};
  CHECK(compute(threads) == compute(Workers()));
  CHECK(shared);
}

// Cuts `size` units into uneven ranges, as a kernel does.
template <class Work>
void InRanges(const Workers& workers, int64_t size, const Work& work) {
  const int64_t ranges = 2 * workers.count - 1;
  workers.for_each(ranges, [&](int64_t i) { work(size * i / ranges, size * (i + 1) / ranges); });
}

void Regions(InstructionSet set) {
  constexpr int64_t kRows = 701, kColumns = 333;
  const Floats x = Ramp(kRows * kColumns), bias = Ramp(kColumns);
  Region region;
  Executable<float> executable;
  CHECK(DecodeRegion("region 1\ninput\ninput\nadd 0 1\ntanh 2\nsum_to 3 1\noutput 3 4", region)
            .empty());
  const std::vector<Storage> wide(2, Storage::kWide);
  CHECK(executable.Prepare(region, {wide, wide}, {{kRows, kColumns}, {kColumns}}, set, nullptr)
            .empty());
  CheckAgainstOneThread([&](const Workers& workers) {
    Floats y(x.size()), sums(kColumns);
    CHECK(
        Evaluate(executable, {{x.data(), bias.data()}, {y.data(), sums.data()}}, workers).empty());
    return std::vector{y, sums};
  });
}

// Many small trees are shared out whole, and one large tree level by level.
void Trees(InstructionSet set) {
  constexpr int64_t kNodes = 1023, kUnits = 12;
  for (const int32_t tree_size : {31, 1023}) {
    std::vector<int32_t> parents(kNodes);
    for (int32_t i = 0; i < kNodes; ++i) {
      const int32_t place = i % tree_size;
      parents[i] = place == 0 ? kNoParent : i - place + (place - 1) / 2;
    }
    Forest forest;
    CHECK(forest.Build(parents.data(), 1, kNodes, false, 2).empty());
    for (const Cell cell : {Cell::kChildSum, Cell::kNary, Cell::kTopDown}) {
      const int64_t arity = cell == Cell::kNary ? 2 : 1;
      const Floats x = Ramp(kNodes * kUnits), kernel = Ramp(4 * kUnits * kUnits),
                   recurrent = Ramp(arity * (3 + arity) * kUnits * kUnits), bias = Ramp(4 * kUnits);
      const TreeLstm<float> lstm{&forest, cell,     kUnits,        kUnits,           arity,
                                 false,   x.data(), kernel.data(), recurrent.data(), bias.data()};
      CheckAgainstOneThread([&](const Workers& workers) {
        Floats h = x, c = x, gates(4 * x.size());
        Floats of_x = x, of_kernel = kernel, of_recurrent = recurrent, of_bias = bias;
        TreeLstmForward<float>(lstm, {h.data(), c.data(), gates.data()}, workers, set);
        TreeLstmBackward<float>(lstm, {h.data(), c.data(), gates.data()},
                                {x.data(), x.data(), of_x.data(), of_kernel.data(),
                                 of_recurrent.data(), of_bias.data()},
                                workers, set);
        return std::vector{h, c, of_x, of_kernel, of_recurrent, of_bias};
      });
    }
  }
}

// With three channels, a vector that is stored for one pixel could reach into the next row.
void Warps(InstructionSet set) {
  constexpr int64_t kSide = 61;
  const Floats pixels = Ramp(kSide * kSide * 3), fill = Ramp(3);
  const float transform[] = {0.9, 0.2, -3, -0.2, 0.9, 5, 0, 0};
  for (const auto how :
       {Interpolation::kNearest, Interpolation::kBilinear, Interpolation::kBicubic}) {
    const SourceBatch batch{ElementType::kFloat32, pixels.data(), kSide, kSide, 3, how,
                            FillMode::kReflect,    fill.data(),   0,     false};
    const Positions positions = Positions::Projected(transform, 0, kSide, kSide);
    CheckAgainstOneThread([&](const Workers& workers) {
      Floats warped(pixels.size()), of_pixels(pixels.size());
      std::vector<double> shares(kSide * 8);
      const WarpGradient gradient{batch, positions, pixels.data()};
      InRanges(workers, kSide, [&](int64_t begin, int64_t end) {
        WarpRows({batch, positions, warped.data()}, begin, end, set);
        ImageGradientRows(gradient, 0, begin, end, of_pixels.data(), set);
        TransformGradientRows(gradient, begin, end, shares.data(), set);
      });
      return std::pair{std::vector{warped, of_pixels}, shares};
    });
  }
}

void Samplers(InstructionSet set) {
  const Floats gradient = Ramp(10'007);
  for (const Sampler sampler : {Sampler::kSgld, Sampler::kPsgld, Sampler::kSghmc}) {
    const SamplerStep step{sampler, 0.01, 1, 20, 2, 7, 3, 0.9, 1e-3, -1, 0.75};
    CheckAgainstOneThread([&](const Workers& workers) {
      Floats weights = gradient, slot(gradient.size(), 1);
      InRanges(workers, gradient.size(), [&](int64_t begin, int64_t end) {
        ApplySampler(step, {ElementType::kFloat32, weights.data(), slot.data(), gradient.data(), 0},
                     begin, end, set);
      });
      return std::vector{weights, slot};
    });
  }
}

}  // namespace
}  // namespace tf_plugin

int main() {
  using namespace tf_plugin;
  OnEveryInstructionSet(Regions, Trees, Warps, Samplers);
}
