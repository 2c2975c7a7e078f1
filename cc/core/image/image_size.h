#ifndef TF_PLUGIN_CC_CORE_IMAGE_IMAGE_SIZE_H_
#define TF_PLUGIN_CC_CORE_IMAGE_IMAGE_SIZE_H_

#include <cstdint>

namespace tf_plugin {

// The sides of an image, for geometry.
struct ImageSize {
  static ImageSize At(const int32_t* sides) {
    return {static_cast<double>(sides[0]), static_cast<double>(sides[1])};
  }

  double height, width;
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_IMAGE_IMAGE_SIZE_H_
