// Working memory.
#ifndef TF_PLUGIN_CC_CORE_RUNTIME_BUFFER_H_
#define TF_PLUGIN_CC_CORE_RUNTIME_BUFFER_H_

#include <cstddef>
#include <limits>
#include <new>

#include "cc/core/runtime/block_cache.h"

namespace tf_plugin {

// An array of numbers that starts on a cache line and is not initialised. Throws std::bad_alloc.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t size) {
    if (size > std::numeric_limits<size_t>::max() / sizeof(T)) throw std::bad_alloc();
    block_ = BlockCache::Shared().Take(size * sizeof(T));
  }
  T* data() const { return static_cast<T*>(block_.get()); }

 private:
  BlockCache::Block block_;
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_RUNTIME_BUFFER_H_
