// The machine code of passes. The library has no compiler of its own: Python lends it one.
#ifndef TF_PLUGIN_CC_CORE_ELEMENTWISE_CODE_CACHE_H_
#define TF_PLUGIN_CC_CORE_ELEMENTWISE_CODE_CACHE_H_

#include <chrono>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "cc/core/elementwise/generator.h"
#include "cc/core/runtime/recent_cache.h"

namespace tf_plugin {

// These are called on threads of their own, one at a time.
struct Compiler {
  // Leaves `result` alone if it cannot compile. It is the compiler's job to say why.
  void (*compile)(const char* module, RowKernel* result);
  void (*release)(RowKernel kernel);
};

class CodeCache {
 public:
  // The kernel is valid while any copy of its Code lives. It is null if there is no compiler.
  using Code = std::shared_ptr<const RowKernel>;

  // It keeps the `capacity` kernels that were asked for last.
  CodeCache(size_t capacity, std::chrono::milliseconds patience);
  static CodeCache& Shared();

  // Waits for a compilation that has begun. Null functions withdraw the compiler.
  void SetCompiler(Compiler compiler);
  bool has_compiler() const;

  // Compiles `generate()` unless the key is known. Returns null if the compiler takes too long,
  // which it does if whoever holds Python's lock is waiting for the caller.
  Code Find(const std::string& key, const std::function<std::string()>& generate);

  void Clear();

 private:
  struct Lent;
  struct Entry {
    std::shared_future<Code> code;
    std::chrono::steady_clock::time_point deadline;
  };

  const std::chrono::milliseconds patience_;
  const std::shared_ptr<Lent> lent_;
  std::mutex mutex_;
  RecentCache<std::string, Entry> entries_;
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_ELEMENTWISE_CODE_CACHE_H_
