// A map that forgets the entry which was asked for least recently. It does no locking.
#ifndef TF_PLUGIN_CC_CORE_RUNTIME_RECENT_CACHE_H_
#define TF_PLUGIN_CC_CORE_RUNTIME_RECENT_CACHE_H_

#include <algorithm>
#include <cstdint>
#include <map>
#include <utility>

namespace tf_plugin {

template <class Key, class Value>
class RecentCache {
 public:
  explicit RecentCache(size_t capacity) : capacity_(capacity) {}

  // Null if the key is unknown. The pointer is valid until the cache next changes.
  const Value* Find(const Key& key) {
    const auto entry = entries_.find(key);
    if (entry == entries_.end()) return nullptr;
    entry->second.last_use = ++uses_;
    return &entry->second.value;
  }

  void Put(const Key& key, Value value) {
    entries_[key] = {std::move(value), ++uses_};
    if (entries_.size() <= capacity_) return;
    entries_.erase(std::min_element(entries_.begin(), entries_.end(), [](auto& a, auto& b) {
      return a.second.last_use < b.second.last_use;
    }));
  }

  void Clear() { entries_.clear(); }

 private:
  struct Entry {
    Value value;
    uint64_t last_use;
  };

  const size_t capacity_;
  std::map<Key, Entry> entries_;
  uint64_t uses_ = 0;
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_RUNTIME_RECENT_CACHE_H_
