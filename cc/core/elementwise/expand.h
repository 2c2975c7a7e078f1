// Writes out part of a broadcast array, for a C function that takes arrays of one length.
#ifndef TF_PLUGIN_CC_CORE_ELEMENTWISE_EXPAND_H_
#define TF_PLUGIN_CC_CORE_ELEMENTWISE_EXPAND_H_

#include <algorithm>
#include <cstdint>

#include "cc/core/elementwise/broadcast.h"

namespace tf_plugin {

template <class T>
void Expand(const Broadcast& broadcast, const T* input, int64_t first, int64_t count, T* tile) {
  if (broadcast.HasShortRows()) {
    broadcast.ForEachElement(first, count,
                             [=](int64_t index, int64_t done) { tile[done] = input[index]; });
    return;
  }
  broadcast.ForEachRun(first, count, [&](int64_t index, int64_t done, int64_t length) {
    if (broadcast.moves()) {
      std::copy_n(input + index, length, tile + done);
    } else {
      std::fill_n(tile + done, length, input[index]);
    }
  });
}

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_ELEMENTWISE_EXPAND_H_
