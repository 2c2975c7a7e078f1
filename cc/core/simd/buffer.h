// Working memory.
#ifndef TF_PLUGIN_CC_CORE_SIMD_BUFFER_H_
#define TF_PLUGIN_CC_CORE_SIMD_BUFFER_H_

#include <cstddef>
#include <memory>
#include <new>

namespace tf_plugin {

// An array that starts on a cache line and is not initialised. Throws std::bad_alloc.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t size) : storage_(new T[size + kAlignment / sizeof(T)]) {
    void* start = storage_.get();
    size_t space = size * sizeof(T) + kAlignment;
    data_ = static_cast<T*>(std::align(kAlignment, size * sizeof(T), start, space));
  }
  T* data() const { return data_; }

 private:
  static constexpr size_t kAlignment = 64;
  std::unique_ptr<T[]> storage_;
  T* data_ = nullptr;
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_SIMD_BUFFER_H_
