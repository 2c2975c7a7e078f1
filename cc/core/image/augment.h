// Warps a batch of images, and recolours each strip of rows while it is in cache.
#ifndef TF_PLUGIN_CC_CORE_IMAGE_AUGMENT_H_
#define TF_PLUGIN_CC_CORE_IMAGE_AUGMENT_H_

#include <cstdint>
#include <optional>

#include "cc/core/image/colors.h"
#include "cc/core/image/warp.h"
#include "cc/core/runtime/workers.h"

namespace tf_plugin {

struct Augmentation {
  int64_t count;  // Of images.
  // Its positions are projected, and its output is not empty. With `recoloring`, that output has
  // the type that `recoloring` names.
  Warp warp;
  int64_t input_bytes, output_bytes;  // Of one element.
  const bool* crisp_edges;            // For each image, or null. They replace the warp's own.
  std::optional<Recoloring> recoloring;
  const Jitter* jitter;  // For each image, or null. It needs `recoloring`.
};

// The result does not depend on the workers.
void Augment(const Augmentation& augmentation, const Workers& workers,
             InstructionSet instruction_set);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_IMAGE_AUGMENT_H_
