#include "cc/kernels/common/native_kernel.h"

#include <atomic>
#include <condition_variable>
#include <limits>
#include <memory>
#include <mutex>
#include <new>
#include <thread>

#include "absl/strings/str_join.h"
#include "cc/core/runtime/block_cache.h"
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

class CachedBuffer : public tf::TensorBuffer {
 public:
  CachedBuffer(BlockCache::Block block, size_t size)
      : TensorBuffer(block.get()), block_(std::move(block)), size_(size) {}
  size_t size() const override { return size_; }
  TensorBuffer* root_buffer() override { return this; }
  void FillAllocationDescription(tf::AllocationDescription*) const override {}

 private:
  const BlockCache::Block block_;
  const size_t size_;
};

// Other allocators pool memory themselves, pin it for a GPU, or hand out XLA's buffers.
bool ComesFromMalloc(tf::OpKernelContext* context, int output) {
  const tf::AllocatorAttributes attributes = context->output_alloc_attr(output);
  return attributes.scope_id == 0 && context->device()->GetAllocator(attributes)->Name() == "cpu";
}

}  // namespace

// For measuring what one call needs.
extern "C" __attribute__((visibility("default"))) void TfPluginClearBlockCache() {
  BlockCache::Shared().Clear();
}

absl::StatusOr<ElementType> ToElementType(tf::DataType dtype) {
  switch (dtype) {
    case tf::DT_UINT8:
      return ElementType::kUint8;
    case tf::DT_INT8:
      return ElementType::kInt8;
    case tf::DT_UINT16:
      return ElementType::kUint16;
    case tf::DT_INT16:
      return ElementType::kInt16;
    case tf::DT_INT32:
      return ElementType::kInt32;
    case tf::DT_INT64:
      return ElementType::kInt64;
    case tf::DT_HALF:
      return ElementType::kFloat16;
    case tf::DT_BFLOAT16:
      return ElementType::kBfloat16;
    case tf::DT_FLOAT:
      return ElementType::kFloat32;
    case tf::DT_DOUBLE:
      return ElementType::kFloat64;
    default:
      return InvalidArgument("unsupported dtype ", DtypeName(dtype));
  }
}

std::string DtypeName(tf::DataType dtype) {
  if (dtype == tf::DT_HALF) return "float16";
  if (dtype == tf::DT_FLOAT) return "float32";
  return dtype == tf::DT_DOUBLE ? "float64" : tf::DataTypeString(dtype);
}

absl::Status CheckShape(const tf::Tensor& tensor, std::string_view name,
                        absl::Span<const int64_t> expected) {
  if (absl::Span<const int64_t>(tensor.shape().dim_sizes()) == expected) return absl::OkStatus();
  return InvalidArgument(name, " must have shape [", absl::StrJoin(expected, ","), "]; got ",
                         tensor.shape().DebugString());
}

absl::Status AllocateOutput(tf::OpKernelContext* context, int index,
                            absl::Span<const int64_t> dimensions, tf::Tensor** output) {
  const tf::DataType dtype = context->expected_output_dtype(index);
  const int64_t element_size = tf::DataTypeSize(dtype);
  tf::TensorShape shape;
  if (!tf::TensorShape::BuildTensorShape(dimensions, &shape).ok() ||
      shape.num_elements() > std::numeric_limits<int64_t>::max() / element_size) {
    return InvalidArgument("an output of shape [", absl::StrJoin(dimensions, ","),
                           "] is too large");
  }
  const size_t bytes = shape.num_elements() * element_size;
  if (bytes >= BlockCache::kSmallestKept && ComesFromMalloc(context, index)) {
    tf::core::RefCountPtr<tf::TensorBuffer> buffer(
        new CachedBuffer(BlockCache::Shared().Take(bytes), bytes));
    context->set_output(index, tf::Tensor(dtype, shape, std::move(buffer)));
    *output = context->mutable_output(index);
  } else {
    TF_PLUGIN_RETURN_IF_ERROR(context->allocate_output(index, shape, output));
    if (context->device()->tensorflow_accelerator_device_info() == nullptr) {
      AskForHugePages((*output)->data(), bytes);
    }
  }
  return absl::OkStatus();
}

NativeKernel::NativeKernel(tf::OpKernelConstruction* context)
    : OpKernel(context), on_gpu_(context->device_type() == tf::DEVICE_GPU) {
  const std::string& error = ActiveInstructionSet().error;
  OP_REQUIRES(context, error.empty(), absl::FailedPreconditionError(error));
}

void NativeKernel::Compute(tf::OpKernelContext* context) {
  try {
    OP_REQUIRES_OK(context, Run(context));
  } catch (const std::bad_alloc&) {
    context->SetStatus(absl::ResourceExhaustedError(type_string() + " ran out of memory"));
  }
}

Workers IntraOpWorkers(tf::OpKernelContext* context) {
  const auto& pool = *context->device()->tensorflow_cpu_worker_threads();
  const int threads = std::min(pool.num_threads, tf::GetPerThreadMaxParallelism());
  if (threads <= 1) return {};
  return {threads, [threads, &pool](int64_t tasks, const Workers::Task& task) {
            if (tasks == 0) return;
            if (tasks == 1) return task(0);
            const auto list = std::make_shared<TaskList>(tasks, task);
            for (int64_t helper = 1; helper < std::min<int64_t>(threads, tasks); ++helper) {
              pool.workers->Schedule([list] { list->Work(); });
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
