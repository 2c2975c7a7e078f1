// Counter-based Gaussian noise. Stored chains resume on this stream, so it must never change;
// docs/optimizers.md defines it.
#ifndef TF_PLUGIN_CC_CORE_RANDOM_NOISE_H_
#define TF_PLUGIN_CC_CORE_RANDOM_NOISE_H_

#include <cstdint>

#include "cc/core/random/noise_constants.h"
#include "cc/core/simd/instruction_set.h"

namespace tf_plugin {

inline constexpr int64_t kMaxNoiseVariables = int64_t{1} << 23;
inline constexpr int64_t kMaxNoiseElements = int64_t{4} << kNoiseBlockBits;
// A variable's further draws in one step count in the step's highest bits.
inline constexpr int kNoiseDrawShift = 48, kMaxNoiseDraws = 1 << 15;

// Names an endless sequence of independent standard normal numbers, one for each element.
struct NoiseStream {
  uint64_t seed;
  uint64_t step;
  uint64_t variable;  // Below kMaxNoiseVariables.
};

// Writes the noise of elements [first, first + count).
void FillNoise(const NoiseStream& stream, int64_t first, int64_t count, float* out,
               InstructionSet instruction_set);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_RANDOM_NOISE_H_
