// Shares a kernel's tasks with TensorFlow's intra-op pool.
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <new>
#include <thread>
#include <vector>

#include "cc/kernels/common/native_kernel.h"
#include "tensorflow/core/util/work_sharder.h"

namespace tf_plugin {
namespace {

// Shared with the pool, whose threads may get to it only after every task is done.
class TaskList {
 public:
  TaskList(int64_t size, const Workers::Task& task) : size_(size), task_(task) {}

  void Work() {
    int64_t done = 0;
    for (int64_t i; (i = next_++) < size_; ++done) {
      try {
        task_(i);
      } catch (const std::bad_alloc&) {
        out_of_memory_ = true;
      }
    }
    if (done > 0 && (done_ += done) == size_) {
      const std::lock_guard<std::mutex> lock(mutex_);
      finished_.notify_one();
    }
  }

  void Wait() {
    // The last task is usually about to end, and sleeping costs more than the wait.
    for (int spins = 0; spins < 200 && done_ < size_; ++spins) std::this_thread::yield();
    std::unique_lock<std::mutex> lock(mutex_);
    finished_.wait(lock, [this] { return done_ == size_; });
    if (out_of_memory_) throw std::bad_alloc();
  }

 private:
  const int64_t size_;
  const Workers::Task& task_;
  std::atomic<int64_t> next_ = 0, done_ = 0;
  std::atomic<bool> out_of_memory_ = false;
  std::mutex mutex_;
  std::condition_variable finished_;
};

// Threads of the pool that have just helped, and stay awake for a moment. In a training step the
// next kernel is microseconds away, and to wake a thread can take as long as a small kernel's work.
class Standby {
 public:
  static Standby& Shared() {
    static Standby& standby = *new Standby;
    return standby;
  }

  // Returns how many threads will take the list, which is at most `wanted`.
  int64_t Offer(const std::shared_ptr<TaskList>& list, int64_t wanted) {
    const std::lock_guard<std::mutex> lock(mutex_);
    const int64_t found = std::min<int64_t>(wanted, waiting_ - offers_.size());
    offers_.insert(offers_.end(), found, list);
    offered_ = offers_.size();
    return found;
  }

  void WorkAndStay(std::shared_ptr<TaskList> list) {
    for (; list; list = Await()) list->Work();
  }

 private:
  std::shared_ptr<TaskList> Await() {
    using Clock = std::chrono::steady_clock;
    const auto end = Clock::now() + std::chrono::microseconds(150);
    std::unique_lock<std::mutex> lock(mutex_);
    ++waiting_;
    while (offers_.empty() && Clock::now() < end) {
      lock.unlock();
      while (offered_ == 0 && Clock::now() < end) std::this_thread::yield();
      lock.lock();
    }
    --waiting_;
    if (offers_.empty()) return nullptr;
    const std::shared_ptr<TaskList> list = std::move(offers_.back());
    offers_.pop_back();
    offered_ = offers_.size();
    return list;
  }

  std::mutex mutex_;
  size_t waiting_ = 0;
  std::vector<std::shared_ptr<TaskList>> offers_;
  std::atomic<size_t> offered_ = 0;  // The size of `offers_`, for those who do not hold the lock.
};

}  // namespace

Workers IntraOpWorkers(tf::OpKernelContext* context) {
  const auto& pool = *context->device()->tensorflow_cpu_worker_threads();
  const int threads = std::min(pool.num_threads, tf::GetPerThreadMaxParallelism());
  if (threads <= 1) return {};
  return {threads, [threads, &pool](int64_t tasks, const Workers::Task& task) {
            if (tasks == 0) return;
            if (tasks == 1) return task(0);
            const auto list = std::make_shared<TaskList>(tasks, task);
            const int64_t wanted = std::min<int64_t>(threads, tasks) - 1;
            for (int64_t found = Standby::Shared().Offer(list, wanted); found < wanted; ++found) {
              pool.workers->Schedule([list] { Standby::Shared().WorkAndStay(list); });
            }
            list->Work();
            list->Wait();
          }};
}

void ParallelFor(tf::OpKernelContext* context, int64_t units, double cycles_per_unit,
                 const std::function<void(int64_t, int64_t)>& work) {
  // Several ranges for each thread, since one may start late or run slowly. Unlike tf::Shard, this
  // never waits for a task that has not started, so it is safe on a thread of the pool, as under
  // XLA.
  constexpr double kCyclesPerRange = 50'000;
  const Workers workers = IntraOpWorkers(context);
  const double most = std::min<double>(units, workers.count == 1 ? 1 : 8 * workers.count);
  const int64_t ranges = std::min(most, std::max(1.0, units * cycles_per_unit / kCyclesPerRange));
  workers.for_each(ranges, [&](int64_t i) {
    const auto start = [&](int64_t k) { return units / ranges * k + std::min(k, units % ranges); };
    work(start(i), start(i + 1));
  });
}

}  // namespace tf_plugin
