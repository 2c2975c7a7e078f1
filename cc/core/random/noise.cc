#include "cc/core/random/noise.h"

#include <algorithm>

#include "cc/core/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/core/random/noise.cc"
#include "hwy/foreach_target.h"

#include "cc/core/random/noise-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {

void FillNoise(const NoiseStream& stream, int64_t first, int64_t count, float* out) {
  NoiseGenerator generator(stream);
  for (int64_t done = 0; done < count; done += NoiseGenerator::kBlock) {
    const int64_t size = std::min(NoiseGenerator::kBlock, count - done);
    std::copy_n(generator.Generate(first + done, size), size, out + done);
  }
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_plugin {

void FillNoise(const NoiseStream& stream, int64_t first, int64_t count, float* out,
               InstructionSet instruction_set) {
  TF_PLUGIN_DISPATCH(instruction_set, FillNoise)(stream, first, count, out);
}

}  // namespace tf_plugin
#endif
