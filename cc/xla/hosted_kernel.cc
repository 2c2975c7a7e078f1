#define EIGEN_USE_THREADS

#include "cc/xla/hosted_kernel.h"

#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/strings/escaping.h"
#include "tensorflow/core/framework/device_attributes.pb.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/lib/strings/proto_serialization.h"
#include "tensorflow/core/platform/threadpool.h"
#include "tensorflow/core/public/version.h"
#include "unsupported/Eigen/CXX11/Tensor"

#include "xla/ffi/api/ffi.h"

namespace xla::ffi {
// Its header cannot be included together with the external API's.
const XLA_FFI_Api* GetXlaFfiApi();
}  // namespace xla::ffi

namespace tf_plugin {
namespace {

namespace tf = ::tensorflow;
namespace ffi = ::xla::ffi;

class BorrowedBuffer : public tf::TensorBuffer {
 public:
  BorrowedBuffer(void* data, size_t size) : TensorBuffer(data), size_(size) {}
  size_t size() const override { return size_; }
  TensorBuffer* root_buffer() override { return this; }
  void FillAllocationDescription(tf::AllocationDescription*) const override {}

 private:
  size_t size_;
};

bool IsAligned(const ffi::AnyBuffer& buffer) {
  return reinterpret_cast<uintptr_t>(buffer.untyped_data()) % EIGEN_MAX_ALIGN_BYTES == 0;
}

void CopyUnlessSame(const void* from, void* to, size_t size) {
  if (from != to && size > 0) std::memcpy(to, from, size);
}

tf::Tensor AsTensor(const ffi::AnyBuffer& buffer, tf::DataType dtype) {
  const tf::TensorShape shape({buffer.dimensions().begin(), buffer.dimensions().size()});
  if (IsAligned(buffer) && buffer.size_bytes() > 0) {
    return {dtype, shape,
            tf::core::RefCountPtr<tf::TensorBuffer>(
                new BorrowedBuffer(buffer.untyped_data(), buffer.size_bytes()))};
  }
  tf::Tensor copy(dtype, shape);
  CopyUnlessSame(buffer.untyped_data(), copy.data(), buffer.size_bytes());
  return copy;
}

// Hands out XLA's result buffers in turn, as the kernel asks for memory of their sizes, so that it
// writes its outputs in place.
class ResultAllocator : public tf::Allocator {
 public:
  explicit ResultAllocator(std::vector<ffi::AnyBuffer> results) : results_(std::move(results)) {}
  std::string Name() override { return "xla_results"; }

  void* AllocateRaw(size_t alignment, size_t bytes) override {
    while (next_ < results_.size() && results_[next_].size_bytes() == 0) ++next_;
    if (next_ < results_.size() && results_[next_].size_bytes() == bytes) {
      if (const ffi::AnyBuffer& result = results_[next_++]; IsAligned(result))
        return result.untyped_data();
    }
    return tf::cpu_allocator()->AllocateRaw(alignment, bytes);
  }

  void DeallocateRaw(void* memory) override {
    for (const ffi::AnyBuffer& result : results_) {
      if (result.untyped_data() == memory && result.size_bytes() > 0) return;
    }
    tf::cpu_allocator()->DeallocateRaw(memory);
  }

 private:
  const std::vector<ffi::AnyBuffer> results_;
  size_t next_ = 0;
};

class XlaThreads : public tf::thread::ThreadPoolInterface {
 public:
  explicit XlaThreads(ffi::ThreadPool pool) : pool_(pool) {}
  void Schedule(std::function<void()> task) override { pool_.Schedule(std::move(task)); }
  int NumThreads() const override { return std::max<int>(pool_.num_threads(), 1); }
  int CurrentThreadId() const override { return -1; }

 private:
  ffi::ThreadPool pool_;
};

class HostDevice : public tf::DeviceBase {
 public:
  explicit HostDevice(tf::Allocator* allocator)
      : DeviceBase(tf::Env::Default()), allocator_(allocator) {
    attributes_.set_name("/device:CPU:0");
  }
  tf::Allocator* GetAllocator(tf::AllocatorAttributes) override { return allocator_; }
  const tf::DeviceAttributes& attributes() const override { return attributes_; }
  const std::string& name() const override { return attributes_.name(); }

  // TensorFlow's own kernels compute on this, as the warp's does once it is no longer patched.
  const Eigen::ThreadPoolDevice* eigen_cpu_device() override {
    if (!eigen_) {
      const CpuWorkerThreads& threads = *tensorflow_cpu_worker_threads();
      eigen_.emplace(threads.workers->AsEigenThreadPool(), threads.num_threads);
    }
    return &*eigen_;
  }

 private:
  std::optional<Eigen::ThreadPoolDevice> eigen_;
  tf::Allocator* allocator_;
  tf::DeviceAttributes attributes_;
};

absl::StatusOr<tf::OpKernel*> KernelFor(std::string_view description) {
  static auto& mutex = *new std::mutex;
  static auto& kernels = *new std::map<std::string, std::unique_ptr<tf::OpKernel>, std::less<>>;
  const std::lock_guard<std::mutex> lock(mutex);
  if (const auto found = kernels.find(description); found != kernels.end())
    return found->second.get();
  std::string bytes;
  tf::NodeDef node;
  if (!absl::Base64Unescape(description, &bytes) || !node.ParseFromString(bytes)) {
    return absl::InvalidArgumentError("the custom call does not describe an op");
  }
  HostDevice device(tf::cpu_allocator());
  absl::Status status;
  auto kernel = tf::CreateOpKernel(tf::DEVICE_CPU, &device, tf::cpu_allocator(), node,
                                   TF_GRAPH_DEF_VERSION, &status);
  if (!status.ok()) return status;
  return (kernels[std::string(description)] = std::move(kernel)).get();
}

tf::DataType VariableType(ffi::DataType type) {
  return type == ffi::F32    ? tf::DT_FLOAT
         : type == ffi::F64  ? tf::DT_DOUBLE
         : type == ffi::F16  ? tf::DT_HALF
         : type == ffi::BF16 ? tf::DT_BFLOAT16
                             : tf::DT_INVALID;
}

absl::Status Run(tf::OpKernel& kernel, ffi::ThreadPool pool,
                 const std::vector<ffi::AnyBuffer>& operands,
                 const std::vector<ffi::AnyBuffer>& results) {
  const size_t outputs = kernel.num_outputs();
  ResultAllocator allocator({results.begin(), results.begin() + outputs});
  HostDevice device(&allocator);
  XlaThreads threads(pool);
  tf::thread::ThreadPool workers(&threads);
  tf::DeviceBase::CpuWorkerThreads worker_threads{threads.NumThreads(), &workers};
  device.set_tensorflow_cpu_worker_threads(&worker_threads);

  std::vector<tf::Tensor> inputs;
  inputs.reserve(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (kernel.input_type(i) != tf::DT_RESOURCE) {
      inputs.push_back(AsTensor(operands[i], kernel.input_type(i)));
      continue;
    }
    const ffi::AnyBuffer& value = results[outputs + i];
    const tf::DataType dtype = VariableType(value.element_type());
    if (dtype == tf::DT_INVALID)
      return absl::InvalidArgumentError("a variable is not floating-point");
    CopyUnlessSame(operands[i].untyped_data(), value.untyped_data(), value.size_bytes());
    inputs.push_back(AsTensor(value, dtype));
  }
  std::vector<tf::TensorValue> values;
  for (tf::Tensor& input : inputs) values.emplace_back(&input);
  const std::vector<tf::AllocatorAttributes> output_attributes(outputs);
  tf::OpKernelContext::Params parameters;
  // XLA may still need its operands, so no output may take their memory.
  const std::vector<int> forwarded(outputs, tf::OpKernelContext::Params::kNeverForward);
  parameters.forward_from_array = forwarded.data();
  parameters.device = &device;
  parameters.op_kernel = &kernel;
  parameters.inputs = values;
  parameters.output_attr_array = output_attributes.data();
  tf::OpKernelContext context(&parameters, outputs);
  kernel.Compute(&context);
  if (!context.status().ok()) return context.status();

  for (size_t i = 0; i < results.size(); ++i) {
    const tf::Tensor* result = i < outputs ? context.mutable_output(i) : &inputs[i - outputs];
    if (result == nullptr || result->TotalBytes() != results[i].size_bytes()) {
      return absl::InternalError(kernel.type_string() + " did not give the shape that it declared");
    }
    CopyUnlessSame(result->data(), results[i].untyped_data(), results[i].size_bytes());
  }
  return absl::OkStatus();
}

ffi::Error Handle(ffi::ThreadPool pool, ffi::RemainingArgs arguments, ffi::RemainingRets returns,
                  std::string_view node) {
  std::vector<ffi::AnyBuffer> operands, results;
  for (size_t i = 0; i < arguments.size(); ++i)
    operands.push_back(*arguments.get<ffi::AnyBuffer>(i));
  for (size_t i = 0; i < returns.size(); ++i) results.push_back(**returns.get<ffi::AnyBuffer>(i));
  const absl::StatusOr<tf::OpKernel*> kernel = KernelFor(node);
  const absl::Status status =
      kernel.ok() ? Run(**kernel, pool, operands, results) : kernel.status();
  if (status.ok()) return ffi::Error::Success();
  return {static_cast<ffi::ErrorCode>(status.code()), std::string(status.message())};
}

XLA_FFI_DEFINE_HANDLER(
    kHandler, Handle,
    ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().RemainingArgs().RemainingRets().Attr<std::string_view>(
        "node"));

}  // namespace

const char* HostedKernelTarget() {
  constexpr char const* kName = "tf_plugin_kernel";
  [[maybe_unused]] static const XLA_FFI_Error* const registered =
      ffi::Ffi::RegisterStaticHandler(ffi::GetXlaFfiApi(), kName, "Host", kHandler);
  return kName;
}

std::string Describe(const tf::NodeDef& node) {
  // Names are left out, so that equal ops share a kernel.
  tf::NodeDef plain;
  plain.set_name(node.op());
  plain.set_op(node.op());
  for (const std::string& input : node.input()) {
    if (input.rfind('^', 0) != 0) plain.add_input("input");
  }
  for (const auto& [name, value] : node.attr()) {
    if (name[0] != '_') (*plain.mutable_attr())[name] = value;
  }
  std::string bytes;
  tsl::SerializeToStringDeterministic(plain, &bytes);
  return absl::Base64Escape(bytes);
}

}  // namespace tf_plugin
