// Any text is refused, or is a region that runs within its arrays and writes all of its outputs.
#include <cstring>

#include "cc/core/elementwise/evaluate.h"
#include "tests/cc/check.h"

namespace {

using namespace tf_plugin;

constexpr uint32_t kUnwritten = 0x7FA12345;  // A signalling NaN, which no op makes.

void CopyFirst(float* out, const float* x, int64_t n) { std::memcpy(out, x, n * sizeof(float)); }

int64_t SizeOf(const Shape& shape) {
  int64_t size = 1;
  for (const int64_t axis : shape) size *= axis;
  return size;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  Region region;
  if (size == 0 || !DecodeRegion({data + 1, size - 1}, region).empty()) return 0;

  // The first byte picks the inputs' shapes.
  const Shape kShapes[] = {{}, {1, 1}, {19}, {30, 1}, {30, 19}, {2, 1, 19}, {0, 1, 1}, {1, 30, 19}};
  std::vector<Shape> shapes;
  std::vector<std::vector<float>> inputs;
  Plan plan;
  Evaluation evaluation{region, plan};
  for (int i = 0; i < region.inputs; ++i) {
    shapes.push_back(kShapes[(static_cast<uint8_t>(data[0]) >> i % 3 * 3) % 8]);
    evaluation.inputs.push_back(inputs.emplace_back(SizeOf(shapes.back()), i - 0.5f).data());
  }
  const std::vector<bool> no_inputs(region.inputs), no_outputs(region.outputs.size());
  if (!MakePlan(region, shapes, no_inputs, no_outputs, plan).empty()) return 0;
  for (const Region::Call& call : region.calls) {
    evaluation.functions.push_back(std::make_shared<ForeignFunction>(ForeignFunction{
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
    evaluation.outputs.push_back(outputs.emplace_back(SizeOf(shape), kUnwritten).data());
  }
  CHECK(Evaluate<float>(evaluation, Workers(), ActiveInstructionSet().instruction_set).empty());
  const bool constant_could_be_it = std::string_view(data, size).find("7ff4") != std::string::npos;
  for (const auto& output : outputs) {
    for (const uint32_t bits : output) CHECK(bits != kUnwritten || constant_could_be_it);
  }
  return 0;
}
