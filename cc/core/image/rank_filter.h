// The value that has a given place in the sorted window, such as the median.
#ifndef TF_PLUGIN_CC_CORE_IMAGE_RANK_FILTER_H_
#define TF_PLUGIN_CC_CORE_IMAGE_RANK_FILTER_H_

#include <cstdint>

#include "cc/core/image/filter_window.h"
#include "cc/core/simd/instruction_set.h"

namespace tf_plugin {

// The most pixels in a window. They are counted in lanes as narrow as a byte.
constexpr int64_t kLargestRankWindow = 255 * 255;

// T is uint8_t, int64_t, float or double. NaN is larger than every number.
template <class T>
struct RankFilter {
  // Writes the rows from `begin` to `end`, counted through the batch.
  void Run(int64_t begin, int64_t end, InstructionSet instruction_set) const;

  FilterWindow window;
  int64_t rank;  // The least value has rank 0.
  T fill;
  const T* images;
  T* output;
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_IMAGE_RANK_FILTER_H_
