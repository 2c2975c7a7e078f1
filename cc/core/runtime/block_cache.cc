#include "cc/core/runtime/block_cache.h"

#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <new>
#include <utility>

// The sanitizers set it to 0, since they cannot see misuse of a block that is not freed.
#ifndef TF_PLUGIN_CACHE_MEGABYTES
#define TF_PLUGIN_CACHE_MEGABYTES 256
#endif

namespace tf_plugin {
namespace {

void* Allocate(size_t bytes) {
  void* memory;
  return posix_memalign(&memory, BlockCache::kAlignment, bytes) == 0 ? memory : nullptr;
}

}  // namespace

void AskForHugePages(void* memory, size_t bytes) {
  constexpr uintptr_t kHugePage = uintptr_t{2} << 20;
  if (bytes < 2 * kHugePage) return;
  const uintptr_t start = reinterpret_cast<uintptr_t>(memory);
  const uintptr_t begin = (start + kHugePage - 1) / kHugePage * kHugePage;
  const uintptr_t end = (start + bytes) / kHugePage * kHugePage;
  madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
}

BlockCache& BlockCache::Shared() {
  // Never destroyed, since tensors may outlive static objects.
  static BlockCache& cache = *new BlockCache(size_t{TF_PLUGIN_CACHE_MEGABYTES} << 20);
  return cache;
}

BlockCache::Block BlockCache::Take(size_t bytes) {
  if (bytes >= kSmallestKept) {
    const std::lock_guard<std::mutex> lock(mutex_);
    // The newest is the likeliest to be in the processor's caches. The slack serves batches whose
    // sizes vary.
    for (Kept** link = &newest_; *link != nullptr; link = &(*link)->older) {
      if (Kept* const kept = *link; kept->capacity >= bytes && kept->capacity / 3 * 2 <= bytes) {
        *link = kept->older;
        kept_bytes_ -= kept->capacity;
        lent_bytes_ += kept->capacity;
        return {kept, {this, kept->capacity}};
      }
    }
  }
  void* memory = Allocate(bytes);
  if (memory == nullptr && bytes > 0) {
    Clear();
    if ((memory = Allocate(bytes)) == nullptr) throw std::bad_alloc();
  }
  AskForHugePages(memory, bytes);
  if (bytes >= kSmallestKept) lent_bytes_ += bytes;
  return {memory, {this, bytes}};
}

void BlockCache::GiveBack::operator()(void* memory) const {
  if (capacity >= kSmallestKept) cache->lent_bytes_ -= capacity;
  if (capacity < kSmallestKept || capacity > cache->limit_) return std::free(memory);
  cache->Keep(memory, capacity);
  if (cache->kept_bytes_ > cache->limit_) cache->TrimTo(cache->limit_);
}

void BlockCache::ExpectRepeats() {
  // A block serves only sizes near its own, so a step needs more than it ever has in use.
  if (const size_t needed = lent_bytes_ / 2 * 3; needed > limit_ && least_limit_ > 0)
    limit_ = needed;
}

void BlockCache::Clear() {
  limit_ = least_limit_;
  TrimTo(0);
}

void BlockCache::Keep(void* memory, size_t capacity) {
  const std::lock_guard<std::mutex> lock(mutex_);
  newest_ = new (memory) Kept{newest_, capacity};
  kept_bytes_ += capacity;
}

void BlockCache::TrimTo(size_t bytes) {
  Kept* surplus;
  {
    const std::lock_guard<std::mutex> lock(mutex_);
    Kept** link = &newest_;
    size_t kept = 0;
    for (; *link != nullptr && kept + (*link)->capacity <= bytes; link = &(*link)->older) {
      kept += (*link)->capacity;
    }
    kept_bytes_ = kept;
    surplus = std::exchange(*link, nullptr);
  }
  while (surplus != nullptr) std::free(std::exchange(surplus, surplus->older));
}

}  // namespace tf_plugin
