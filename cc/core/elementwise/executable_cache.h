// The executables that a kernel has prepared, by region and by the shapes and types of its inputs.
#ifndef TF_PLUGIN_CC_CORE_ELEMENTWISE_EXECUTABLE_CACHE_H_
#define TF_PLUGIN_CC_CORE_ELEMENTWISE_EXECUTABLE_CACHE_H_

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "cc/core/elementwise/executable.h"
#include "cc/core/runtime/recent_cache.h"

namespace tf_plugin {

class ExecutableCache {
 public:
  // It keeps the `capacity` executables that were asked for last. Regions must outlive it.
  explicit ExecutableCache(size_t capacity) : kept_(capacity) {}

  // Returns an error message if the shapes do not fit, or else "".
  template <class T>
  std::string Find(const Region& region, const Signature& signature,
                   const std::vector<Shape>& shapes, InstructionSet instruction_set,
                   std::shared_ptr<const Executable<T>>& found) {
    std::vector<int64_t> key = {reinterpret_cast<intptr_t>(&region), sizeof(T)};
    for (const auto* list : {&signature.inputs, &signature.outputs}) {
      for (const Storage storage : *list) key.push_back(static_cast<int>(storage));
    }
    for (const Shape& shape : shapes) {
      key.insert(key.end(), shape.begin(), shape.end());
      key.push_back(-1);
    }
    std::unique_lock<std::mutex> lock(mutex_);
    if (const auto* kept = kept_.Find(key)) {
      found = std::static_pointer_cast<const Executable<T>>(*kept);
      return "";
    }
    lock.unlock();
    const auto made = std::make_shared<Executable<T>>();
    found = made;
    std::string fault =
        made->Prepare(region, signature, shapes, instruction_set, &CodeCache::Shared());
    if (!fault.empty() || made->awaits_code) return fault;
    lock.lock();
    kept_.Put(key, made);
    return "";
  }

 private:
  std::mutex mutex_;
  RecentCache<std::vector<int64_t>, std::shared_ptr<const void>> kept_;
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_ELEMENTWISE_EXECUTABLE_CACHE_H_
