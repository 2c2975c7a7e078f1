#include "cc/core/runtime/block_cache.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <thread>
#include <vector>

#include "tests/cc/check.h"

namespace tf_plugin {
namespace {

constexpr size_t kMegabyte = 1 << 20;

void ReusesABlockOfNearlyTheSize() {
  BlockCache cache(8 * kMegabyte);
  const void* const first = cache.Take(3 * kMegabyte).get();
  CHECK(cache.kept_bytes() == 3 * kMegabyte);
  const auto larger = cache.Take(3 * kMegabyte + 1), far_smaller = cache.Take(kMegabyte);
  CHECK(cache.kept_bytes() == 3 * kMegabyte);
  const auto smaller = cache.Take(2 * kMegabyte);
  CHECK(smaller.get() == first && cache.kept_bytes() == 0);
}

void KeepsTheNewestUpToTheLimit() {
  BlockCache cache(8 * kMegabyte);
  for (const size_t megabytes : {1, 2, 4}) cache.Take(megabytes * kMegabyte);
  CHECK(cache.kept_bytes() == 7 * kMegabyte);
  cache.Take(9 * kMegabyte);
  cache.Take(100);
  CHECK(cache.kept_bytes() == 7 * kMegabyte);
  cache.Take(kMegabyte / 2 * 5);
  CHECK(cache.kept_bytes() == 4 * kMegabyte + kMegabyte / 2 * 5);
  cache.Clear();
  CHECK(cache.kept_bytes() == 0);
}

void GrowsToHoldARepeatedStepUntilItIsCleared() {
  BlockCache cache(kMegabyte);
  {
    const auto first = cache.Take(2 * kMegabyte), second = cache.Take(4 * kMegabyte);
    cache.ExpectRepeats();
  }
  CHECK(cache.kept_bytes() == 6 * kMegabyte);
  cache.Clear();
  cache.Take(2 * kMegabyte);
  CHECK(cache.kept_bytes() == 0);
}

void NeverLendsABlockTwice() {
  BlockCache cache(kMegabyte);
  std::vector<std::thread> threads;
  for (char mark = 1; mark <= 4; ++mark) {
    threads.emplace_back([&cache, mark] {
      for (size_t round = 0; round < 200; ++round) {
        const size_t size = BlockCache::kSmallestKept + round % 7 * 30'000;
        const BlockCache::Block block = cache.Take(size);
        char* const bytes = static_cast<char*>(block.get());
        CHECK(reinterpret_cast<uintptr_t>(bytes) % 64 == 0);
        std::memset(bytes, mark, size);
        std::this_thread::yield();
        CHECK(static_cast<size_t>(std::count(bytes, bytes + size, mark)) == size);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(cache.kept_bytes() <= kMegabyte);
}

}  // namespace
}  // namespace tf_plugin

int main() {
  tf_plugin::ReusesABlockOfNearlyTheSize();
  tf_plugin::KeepsTheNewestUpToTheLimit();
  tf_plugin::GrowsToHoldARepeatedStepUntilItIsCleared();
  tf_plugin::NeverLendsABlockTwice();
}
