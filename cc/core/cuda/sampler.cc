#include "cc/core/cuda/sampler.h"

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "cc/core/cuda/sampler_arguments.h"

namespace tf_plugin::cuda {
namespace {

// A launch copies its whole list, so short lists have kernels of their own.
constexpr int kShortList = 64, kMiddleList = 256, kLongList = 800;
static_assert(sizeof(SamplerArguments<double, kLongList>) <= 32764, "CUDA's limit");

using Operands = std::vector<SamplerOperand>;

// Loads the kernel, and returns the call that launches it.
template <class Real, int kCapacity>
std::function<void()> Prepare(Runtime& runtime, Stream stream, const SamplerStep& step,
                              ElementType type, const Operands& operands) {
  using Arguments = SamplerArguments<Real, kCapacity>;
  const std::shared_ptr<Arguments> arguments(new Arguments{
      StepFactors<Real>(step), static_cast<uint64_t>(step.seed), static_cast<uint64_t>(step.step)});
  int64_t blocks = 0;
  for (SamplerOperand operand : operands) {
    operand.first_block = blocks;
    arguments->operands[arguments->count++] = operand;
    blocks += DivideUp(operand.size, kSamplerBlockElements);
  }
  const Kernel kernel =
      runtime.Load({"sampler-device.h",
                    "SamplerKernel<Sampler(" + std::to_string(static_cast<int>(step.sampler)) +
                        "), " + TypeName(type) + ", " + std::to_string(kCapacity) + ">"});
  return [=, &runtime] { runtime.Launch(stream, kernel, blocks, arguments.get()); };
}

template <class Real>
auto PreparerFor(size_t count) {
  if (count <= kShortList) return Prepare<Real, kShortList>;
  return count <= kMiddleList ? Prepare<Real, kMiddleList> : Prepare<Real, kLongList>;
}

}  // namespace

void ApplySampler(Runtime& runtime, Stream stream, const SamplerStep& step,
                  const std::vector<SamplerVariable>& variables,
                  const std::vector<int64_t>& sizes) {
  std::map<ElementType, std::vector<Operands>> lists_by_type;
  for (size_t i = 0; i < variables.size(); ++i) {
    if (sizes[i] == 0) continue;
    const SamplerVariable& variable = variables[i];
    std::vector<Operands>& lists = lists_by_type[variable.type];
    if (lists.empty() || lists.back().size() == kLongList) lists.emplace_back();
    lists.back().push_back({variable.weights, variable.slot, variable.gradient, sizes[i],
                            static_cast<uint32_t>(variable.id)});
  }
  std::vector<std::function<void()>> launches;
  for (const auto& [type, lists] : lists_by_type) {
    for (const Operands& operands : lists) {
      const auto prepare = type == ElementType::kFloat64 ? PreparerFor<double>(operands.size())
                                                         : PreparerFor<float>(operands.size());
      launches.push_back(prepare(runtime, stream, step, type, operands));
    }
  }
  for (const auto& launch : launches) launch();
}

}  // namespace tf_plugin::cuda
