// Any text is refused, or is a region that runs within its arrays and writes all of its outputs.
#include <cstring>

#include "cc/core/elementwise/evaluate.h"
#include "cc/core/elementwise/shapes.h"
#include "tests/cc/check.h"

namespace {

using namespace tf_plugin;

constexpr uint32_t kUnwritten = 0x7FA12345;  // A signalling NaN, which no op makes.

void CopyFirst(float* out, const float* x, int64_t n) { std::memcpy(out, x, n * sizeof(float)); }

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  Region region;
  if (size == 0 || !DecodeRegion({data + 1, size - 1}, region).empty()) return 0;

  // The first byte picks the inputs' shapes.
  const Shape kShapes[] = {{}, {1, 1}, {19}, {30, 1}, {30, 19}, {2, 1, 19}, {0, 1, 1}, {1, 30, 19}};
  std::vector<Shape> shapes;
  std::vector<std::vector<float>> inputs;
  Executable<float> executable;
  Arguments arguments;
  for (int i = 0; i < region.inputs; ++i) {
    shapes.push_back(kShapes[(static_cast<uint8_t>(data[0]) >> i % 3 * 3) % 8]);
    arguments.inputs.push_back(inputs.emplace_back(SizeOf(shapes.back()), i - 0.5f).data());
  }
  const Signature signature{std::vector(region.inputs, Storage::kWide),
                            std::vector(region.outputs.size(), Storage::kWide)};
  if (!executable
           .Prepare(region, signature, shapes, ActiveInstructionSet().instruction_set, nullptr)
           .empty())
    return 0;
  const Plan& plan = executable.plan;
  for (const Pass& pass : plan.passes) {
    if (pass.size > 1'000'000) return 0;  // New axes let a short text ask for any amount of memory.
  }
  for (const Region::Call& call : region.calls) {
    arguments.functions.push_back(std::make_shared<ForeignFunction>(ForeignFunction{
        "",
        "",
        reinterpret_cast<void*>(CopyFirst),
        false,
        false,
        call.arity,
        {{ForeignArgument::kOut}, {ForeignArgument::kOperand}, {ForeignArgument::kLength}},
        {12, 100, 128}}));
  }
  std::vector<std::vector<uint32_t>> outputs;
  for (const Shape& shape : plan.output_shapes) {
    arguments.outputs.push_back(outputs.emplace_back(SizeOf(shape), kUnwritten).data());
  }
  CHECK(Evaluate(executable, arguments, Workers()).empty());
  const bool constant_could_be_it = std::string_view(data, size).find("7ff4") != std::string::npos;
  for (const auto& output : outputs) {
    for (const uint32_t bits : output) CHECK(bits != kUnwritten || constant_could_be_it);
  }
  return 0;
}
