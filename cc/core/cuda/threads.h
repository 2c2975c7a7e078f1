// The shape of every launch: a line of blocks of one size.
#ifndef TF_PLUGIN_CC_CORE_CUDA_THREADS_H_
#define TF_PLUGIN_CC_CORE_CUDA_THREADS_H_

#include <cstdint>

namespace tf_plugin::cuda {

inline constexpr int kBlockThreads = 256;

// The threads that can exchange registers. CUDA calls them a warp, which here means an image's.
inline constexpr int kGroupThreads = 32;
inline constexpr int kBlockGroups = kBlockThreads / kGroupThreads;

struct Thread {
  uint32_t block;
  uint32_t index;  // Within the block.
};

constexpr int64_t DivideUp(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }

}  // namespace tf_plugin::cuda

#endif  // TF_PLUGIN_CC_CORE_CUDA_THREADS_H_
