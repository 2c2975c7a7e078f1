// Any text of an optimizer's step stays within its tensors, or is refused and changes nothing.
#include "cc/core/optimizers/update.h"

#include "tests/cc/check.h"

using namespace tf_plugin;

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const std::string_view text(data, size);
  const size_t cut = text.find("update");
  // New axes let a short text ask for any amount of memory. The fuzzer of regions covers them.
  if (cut == text.npos || text.find("insert_axes") != text.npos) return 0;

  std::vector<std::vector<float>> floats(5, std::vector(3 * 19, 0.5f));
  std::vector<float> row(19, 0.5f);
  std::vector<uint16_t> halves(3 * 19, 0x3C00);
  int32_t indices[] = {2, 0, 2};
  float scalar = 2;
  const auto matrix = [&](int i) {
    return UpdateTensor{floats[i].data(), {3, 19}, ElementType::kFloat32};
  };
  const UpdateArguments arguments{{matrix(0),
                                   matrix(1),
                                   {halves.data(), {3, 19}, ElementType::kFloat16},
                                   {row.data(), {19}, ElementType::kFloat32}},
                                  {matrix(2),
                                   matrix(3),
                                   {indices, {3}, ElementType::kInt32},
                                   {&scalar, {}, ElementType::kFloat32}}};
  UpdateJobs jobs;
  if (!DecodeUpdate(text.substr(0, cut), text.substr(cut), 4, 4, 2, jobs).empty()) return 0;

  ExecutableCache cache(8);
  double totals[2];
  const bool refused = !ApplyUpdate(jobs, arguments, ActiveInstructionSet().instruction_set, cache,
                                    Workers(), totals)
                            .empty();
  // The last array is given to nobody, so it has the first values.
  CHECK(floats[2] == floats[4] && floats[3] == floats[4]);
  CHECK(!refused || (floats[0] == floats[4] && floats[1] == floats[4]));
  return 0;
}
