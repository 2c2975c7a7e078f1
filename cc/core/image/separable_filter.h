// Weighted sums over a window whose weights are a column times a row.
#ifndef TF_PLUGIN_CC_CORE_IMAGE_SEPARABLE_FILTER_H_
#define TF_PLUGIN_CC_CORE_IMAGE_SEPARABLE_FILTER_H_

#include <cstdint>
#include <type_traits>

#include "cc/core/image/filter_window.h"
#include "cc/core/simd/instruction_set.h"

namespace tf_plugin {

// T is uint8_t, float or double.
template <class T>
struct SeparableFilter {
  using Weight = std::conditional_t<std::is_same_v<T, double>, double, float>;

  // Writes the rows from `begin` to `end`, counted through the batch. Bytes are truncated, but a
  // sum that is within rounding error of the next integer becomes that integer.
  void Run(int64_t begin, int64_t end, InstructionSet instruction_set) const;

  FilterWindow window;
  const Weight *down, *across;  // A weight for each tap.
  Weight fill;
  const T* images;
  T* output;
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_IMAGE_SEPARABLE_FILTER_H_
