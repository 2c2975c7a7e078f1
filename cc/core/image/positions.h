// Where each image of a batch is sampled.
#ifndef TF_PLUGIN_CC_CORE_IMAGE_POSITIONS_H_
#define TF_PLUGIN_CC_CORE_IMAGE_POSITIONS_H_

#include <cstdint>

namespace tf_plugin {

// An image's points are cut into rows, which are the units of work.
struct Positions {
  // The pixels of a `height` by `width` grid, each side at most kMaxImageSide, mapped by eight
  // numbers for each image. `stride` is 8, or 0 where one transform serves the batch.
  static Positions Projected(const float* transforms, int64_t stride, int64_t height,
                             int64_t width) {
    return {transforms, stride, nullptr, height * width, width};
  }
  // [batch, points, 2], x before y: float64 for float64 images, else float32.
  static Positions Listed(const void* coordinates, int64_t points) {
    return {nullptr, 0, coordinates, points, 1024};
  }

  int64_t rows() const { return points == 0 ? 0 : (points + row_length - 1) / row_length; }

  const float* transforms;
  int64_t transform_stride;
  const void* coordinates;
  int64_t points;  // Of each image.
  int64_t row_length;
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_IMAGE_POSITIONS_H_
