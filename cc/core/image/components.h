// Numbers the regions of equal pixels that are not zero, and that touch along an edge.
#ifndef TF_PLUGIN_CC_CORE_IMAGE_COMPONENTS_H_
#define TF_PLUGIN_CC_CORE_IMAGE_COMPONENTS_H_

#include <cstdint>

#include "cc/core/runtime/workers.h"

namespace tf_plugin {

// Zeros get 0. Regions count from 1 through the whole batch, in the order of their first pixels.
// T is uint8_t, int32_t, int64_t, float or double. There are from 1 to 2^31 - 2 pixels in all.
template <class T>
void LabelComponents(const T* images, int64_t batch, int64_t height, int64_t width, int32_t* labels,
                     const Workers& workers);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_IMAGE_COMPONENTS_H_
