// Follows a box through a warp, and says whether it can still be seen.
#ifndef TF_PLUGIN_CC_CORE_IMAGE_BOXES_H_
#define TF_PLUGIN_CC_CORE_IMAGE_BOXES_H_

#include <array>
#include <string_view>

#include "cc/core/image/image_size.h"

namespace tf_plugin {

using Box = std::array<double, 4>;

struct BoxFormat {
  // `name` is one of Keras's, such as "rel_center_xywh".
  static BoxFormat Named(std::string_view name);

  bool relative, centred, has_sides, y_first;
};

struct BoxWarp {
  BoxFormat format;
  const float* transform;  // From output to input coordinates.
  ImageSize input, output;
  double min_visibility;
  bool erase;  // Whether a box that is not visible enough becomes zeros.
};

// Moves and clips `box`, and returns whether it is visible enough. One with no area is padding,
// and stays as it is.
bool MoveBox(const BoxWarp& warp, Box& box);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_IMAGE_BOXES_H_
