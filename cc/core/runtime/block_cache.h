// Keeps large blocks of memory for the next call. malloc gives such blocks back to the system, most
// readily on the threads that run kernels, and to fault in and clear their pages again can take as
// long as the kernel's work.
#ifndef TF_PLUGIN_CC_CORE_RUNTIME_BLOCK_CACHE_H_
#define TF_PLUGIN_CC_CORE_RUNTIME_BLOCK_CACHE_H_

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>

namespace tf_plugin {

// Faulting in 4 KB at a time is slow. It is only advice, so a refusal changes nothing.
void AskForHugePages(void* memory, size_t bytes);

class BlockCache {
 public:
  static constexpr size_t kAlignment = 64;
  static constexpr size_t kSmallestKept = size_t{128} << 10;

  struct GiveBack {
    void operator()(void* memory) const;
    BlockCache* cache;
    size_t capacity;
  };
  using Block = std::unique_ptr<void, GiveBack>;

  // Keeps up to `limit` bytes that are not in use, and frees the oldest first.
  explicit BlockCache(size_t limit) : least_limit_(limit), limit_(limit) {}
  ~BlockCache() { Clear(); }

  // The cache that the kernels share.
  static BlockCache& Shared();

  // The block is not initialised. Throws std::bad_alloc.
  Block Take(size_t bytes);
  // Says that the blocks now in use will all be needed again, as in each step of training. The
  // limit grows to hold them, until the next `Clear`.
  void ExpectRepeats();
  void Clear();
  size_t kept_bytes() const { return kept_bytes_; }

 private:
  // This record lies in the block itself, so that giving a block back allocates nothing.
  struct Kept {
    Kept* older;
    size_t capacity;
  };

  void Keep(void* memory, size_t capacity);
  void TrimTo(size_t bytes);

  const size_t least_limit_;
  std::atomic<size_t> limit_, kept_bytes_ = 0, lent_bytes_ = 0;
  std::mutex mutex_;
  Kept* newest_ = nullptr;
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_RUNTIME_BLOCK_CACHE_H_
