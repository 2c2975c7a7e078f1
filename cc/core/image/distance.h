// The exact Euclidean distance from each pixel to the nearest zero of its channel, in linear time.
#ifndef TF_PLUGIN_CC_CORE_IMAGE_DISTANCE_H_
#define TF_PLUGIN_CC_CORE_IMAGE_DISTANCE_H_

#include <cstdint>

namespace tf_plugin {

// A float holds every distance along a column exactly.
constexpr int64_t kLongestDistanceSide = int64_t{1} << 24;

// T is float or double. A channel without a zero gets the square root of the largest T.
template <class T>
struct DistanceTransform {
  // The first pass, for some of the batch * width * channels columns.
  void Columns(int64_t begin, int64_t end) const;
  // The second pass, for some of the batch * height rows, once all columns are done.
  void Rows(int64_t begin, int64_t end) const;

  int64_t height, width, channels;
  const uint8_t* images;
  T* output;
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_IMAGE_DISTANCE_H_
