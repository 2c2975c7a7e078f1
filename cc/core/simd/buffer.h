// Working memory.
#ifndef TF_PLUGIN_CC_CORE_SIMD_BUFFER_H_
#define TF_PLUGIN_CC_CORE_SIMD_BUFFER_H_

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>

namespace tf_plugin {

// malloc often maps large blocks afresh, and faulting them in 4 KB at a time can take longer than
// the work. It is only advice, so a refusal changes nothing.
inline void AskForHugePages(void* memory, size_t bytes) {
  constexpr uintptr_t kHugePage = uintptr_t{2} << 20;
  if (bytes < 2 * kHugePage) return;
  const uintptr_t start = reinterpret_cast<uintptr_t>(memory);
  const uintptr_t begin = (start + kHugePage - 1) / kHugePage * kHugePage;
  const uintptr_t end = (start + bytes) / kHugePage * kHugePage;
  madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
}

// An array that starts on a cache line and is not initialised. Throws std::bad_alloc.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t size) : storage_(new T[size + kAlignment / sizeof(T)]) {
    void* start = storage_.get();
    size_t space = size * sizeof(T) + kAlignment;
    data_ = static_cast<T*>(std::align(kAlignment, size * sizeof(T), start, space));
    AskForHugePages(data_, size * sizeof(T));
  }
  T* data() const { return data_; }

 private:
  static constexpr size_t kAlignment = 64;
  std::unique_ptr<T[]> storage_;
  T* data_ = nullptr;
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_SIMD_BUFFER_H_
