#include "cc/core/elementwise/code_cache.h"

#include <atomic>
#include <system_error>
#include <thread>
#include <utility>

namespace tf_plugin {

// Shared with compiling threads and with kernels, which may outlive the cache.
struct CodeCache::Lent : std::enable_shared_from_this<Lent> {
  Code Compile(const std::string& module) {
    const std::lock_guard<std::mutex> lock(compiling);
    if (!present) return std::make_shared<RowKernel>();
    for (const RowKernel kernel : TakeUnused()) compiler.release(kernel);
    RowKernel compiled = nullptr;
    compiler.compile(module.c_str(), &compiled);
    // A kernel may be dropped on any thread, where it is not safe to wait for Python.
    return {new RowKernel(compiled), [self = shared_from_this()](RowKernel* kernel) {
              const std::lock_guard<std::mutex> lock(self->dropping);
              if (*kernel) self->unused.push_back(*kernel);
              delete kernel;
            }};
  }

  std::vector<RowKernel> TakeUnused() {
    const std::lock_guard<std::mutex> lock(dropping);
    return std::exchange(unused, {});
  }

  std::mutex compiling, dropping;
  Compiler compiler = {};
  std::atomic<bool> present = false;
  std::vector<RowKernel> unused;
};

CodeCache::CodeCache(size_t capacity, std::chrono::milliseconds patience)
    : patience_(patience), lent_(std::make_shared<Lent>()), entries_(capacity) {}

CodeCache& CodeCache::Shared() {
  static auto* const cache = new CodeCache(1024, std::chrono::seconds(10));
  return *cache;
}

void CodeCache::SetCompiler(Compiler compiler) {
  const std::lock_guard<std::mutex> lock(lent_->compiling);
  lent_->compiler = compiler;
  lent_->present = compiler.compile != nullptr;
}

void CodeCache::Clear() {
  const std::lock_guard<std::mutex> lock(mutex_);
  entries_.Clear();
}

bool CodeCache::has_compiler() const { return lent_->present; }

CodeCache::Code CodeCache::Find(const std::string& key,
                                const std::function<std::string()>& generate) {
  std::unique_lock<std::mutex> lock(mutex_);
  Entry entry;
  if (const Entry* known = entries_.Find(key)) {
    entry = *known;
  } else {
    std::packaged_task<Code()> task(
        [lent = lent_, module = generate()] { return lent->Compile(module); });
    const std::shared_future<Code> code = task.get_future();
    try {
      std::thread(std::move(task)).detach();
    } catch (const std::system_error&) {
      throw std::bad_alloc();
    }
    entry = {code, std::chrono::steady_clock::now() + patience_};
    entries_.Put(key, entry);
  }
  lock.unlock();
  const bool ready = entry.code.wait_until(entry.deadline) == std::future_status::ready;
  return ready ? entry.code.get() : nullptr;
}

}  // namespace tf_plugin
