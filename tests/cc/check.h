// The little that the core's tests need, so that they build offline and under any cross-compiler.
#ifndef TF_PLUGIN_TESTS_CC_CHECK_H_
#define TF_PLUGIN_TESTS_CC_CHECK_H_

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>

#include "cc/core/runtime/workers.h"
#include "cc/core/simd/instruction_set.h"

#define CHECK(condition)                                                           \
  do {                                                                             \
    if (!(condition)) {                                                            \
      std::fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
      std::exit(1);                                                                \
    }                                                                              \
  } while (false)

namespace tf_plugin {

template <class... Tests>
void OnEveryInstructionSet(Tests... tests) {
  for (const InstructionSet instruction_set : SupportedInstructionSets()) {
    std::fprintf(stderr, "on %s\n", std::string(Name(instruction_set)).c_str());
    (tests(instruction_set), ...);
  }
}

// Claims 64 threads, so that work is cut as finely as it ever is, and runs the tasks on two.
Workers Many() {
  return {64, [](int64_t tasks, const Workers::Task& task) {
            const auto every_second = [&](int64_t first) {
              for (int64_t i = first; i < tasks; i += 2) task(i);
            };
            std::thread other(every_second, 1);
            every_second(0);
            other.join();
          }};
}

// Zeros that end where memory does, so any access past the last element crashes. Pages take up
// memory only once written.
template <class T>
class FencedArray {
 public:
  explicit FencedArray(size_t size) : size_(size) {
    const size_t page = sysconf(_SC_PAGESIZE);
    const size_t usable = (size * sizeof(T) + page - 1) / page * page;
    mapped_ = usable + page;
    base_ = static_cast<char*>(mmap(nullptr, mapped_, PROT_READ | PROT_WRITE,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    CHECK(base_ != MAP_FAILED);
    CHECK(mprotect(base_ + usable, page, PROT_NONE) == 0);
    data_ = reinterpret_cast<T*>(base_ + usable) - size;
  }
  FencedArray(const FencedArray&) = delete;
  ~FencedArray() { munmap(base_, mapped_); }

  T* data() const { return data_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](size_t i) const { return data_[i]; }

 private:
  size_t size_, mapped_;
  char* base_;
  T* data_;
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_TESTS_CC_CHECK_H_
