#include "cc/core/elementwise/code_cache.h"

#include <atomic>
#include <mutex>
#include <thread>

#include "tests/cc/check.h"

namespace tf_plugin {
namespace {

std::atomic<int> compiled, released;
std::mutex python_lock;

void Nothing(char* const*, const int64_t*, int64_t, int64_t) {}
std::string Module() { return "text"; }

constexpr Compiler kCounting = {[](const char*, RowKernel* result) {
                                  const std::lock_guard<std::mutex> lock(python_lock);
                                  ++compiled;
                                  *result = Nothing;
                                },
                                [](RowKernel) { ++released; }};

void KeepsWhatWasUsedLastAndFreesNothingInUse() {
  CodeCache cache(2, std::chrono::minutes(1));
  cache.SetCompiler(kCounting);
  CodeCache::Code in_use = cache.Find("a", Module);
  for (const char* key : {"b", "a", "c", "a"}) CHECK(*cache.Find(key, Module) == Nothing);
  CHECK(compiled == 3);
  for (int i = 0; i < 50; ++i) cache.Find(std::to_string(i), Module);
  CHECK(compiled == 53 && released >= 40 && released <= 50 && *in_use == Nothing);
}

void ThreadsShareOneCompilation() {
  CodeCache cache(2, std::chrono::minutes(1));
  cache.SetCompiler(kCounting);
  compiled = 0;
  std::vector<std::thread> threads;
  for (int i = 0; i < 8; ++i)
    threads.emplace_back([&] { CHECK(*cache.Find("a", Module) == Nothing); });
  for (std::thread& thread : threads) thread.join();
  CHECK(compiled == 1);
}

void ACallerThatBlocksTheCompilerIsNotStuck() {
  CodeCache cache(2, std::chrono::milliseconds(10));
  cache.SetCompiler(kCounting);
  python_lock.lock();
  CHECK(cache.Find("a", Module) == nullptr);
  python_lock.unlock();
  while (!cache.Find("a", Module)) std::this_thread::yield();
  CHECK(*cache.Find("a", Module) == Nothing);
}

}  // namespace
}  // namespace tf_plugin

int main() {
  using namespace tf_plugin;
  KeepsWhatWasUsedLastAndFreesNothingInUse();
  ThreadsShareOneCompilation();
  ACallerThatBlocksTheCompilerIsNotStuck();
}
