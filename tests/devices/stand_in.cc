// A device that TensorFlow treats as it does a GPU, for machines without one. It wins placement,
// has a kernel wherever the GPU has one, and keeps the same inputs on the host. Its memory is
// ordinary memory, and it logs what TensorFlow copies from there to the host.
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tensorflow/core/common_runtime/local_device.h"
#include "tensorflow/core/framework/device_factory.h"
#include "tensorflow/core/framework/kernel_def.pb.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/tensor_util.h"
#include "tensorflow/core/public/session_options.h"
#include "xla/stream_executor/platform_manager.h"
#include "xla/stream_executor/stream.h"
#include "xla/stream_executor/stream_executor.h"

namespace {

namespace tf = tensorflow;

constexpr char kType[] = "STAND_IN";
constexpr int kGpuPriority = 210, kDevices = 2;

std::mutex log_mutex;
std::string copy_log;

// The ops whose real GPU kernel runs, on the emulator. All others run their CPU kernel.
std::set<std::string> emulated_ops;

void Transfer(const tf::Tensor& from, tf::Tensor* to, const tf::StatusCallback& done) {
  if (from.NumElements() > 0) tf::tensor::DeepCopy(from, to);
  done(absl::OkStatus());
}

class Context : public tf::DeviceContext {
 public:
  Context() {
    auto* host = stream_executor::PlatformManager::PlatformWithName("Host").value();
    stream_ = host->ExecutorForDevice(0).value()->CreateStream().value();
  }

  stream_executor::Stream* stream() const override { return stream_.get(); }

  void CopyCPUTensorToDevice(const tf::Tensor* from, tf::Device*, tf::Tensor* to,
                             tf::StatusCallback done, bool) const override {
    Transfer(*from, to, done);
  }

  void CopyTensorInSameDevice(const tf::Tensor* from, tf::Device*, tf::Tensor* to,
                              tf::StatusCallback done) const override {
    Transfer(*from, to, done);
  }

  void CopyDeviceTensorToCPU(const tf::Tensor* from, absl::string_view name, tf::Device*,
                             tf::Tensor* to, tf::StatusCallback done) override {
    {
      const std::lock_guard<std::mutex> lock(log_mutex);
      absl::StrAppend(&copy_log, from->TotalBytes(), " ", tf::DataTypeString(from->dtype()), " ",
                      from->shape().DebugString(), " ", name, "\n");
    }
    Transfer(*from, to, done);
  }

 private:
  std::unique_ptr<stream_executor::Stream> stream_;
};

class Device : public tf::LocalDevice {
 public:
  Device(const tf::SessionOptions& options, const std::string& name)
      : LocalDevice(options, BuildDeviceAttributes(name, kType, tf::Bytes(int64_t{1} << 33), {})) {
    info_.default_context = new Context;
    set_tensorflow_accelerator_device_info(&info_);
  }

  absl::Status Sync() override { return absl::OkStatus(); }
  tf::Allocator* GetAllocator(tf::AllocatorAttributes) override { return tf::cpu_allocator(); }

  absl::Status TryGetDeviceContext(tf::DeviceContext** context) override {
    (*context = info_.default_context)->Ref();
    return absl::OkStatus();
  }

  absl::Status MakeTensorFromProto(const tf::TensorProto& proto, tf::AllocatorAttributes,
                                   tf::Tensor* tensor) override {
    return tensor->FromProto(proto) ? absl::OkStatus() : absl::InvalidArgumentError("Bad tensor");
  }

  void CopyTensorInSameDevice(const tf::Tensor* from, tf::Tensor* to, const tf::DeviceContext*,
                              tf::StatusCallback done) override {
    Transfer(*from, to, done);
  }

 private:
  AcceleratorDeviceInfo info_;
};

class Factory : public tf::DeviceFactory {
  absl::Status ListPhysicalDevices(std::vector<std::string>* names) override {
    for (int i = 0; i < kDevices; ++i)
      names->push_back(absl::StrCat("/physical_device:", kType, ":", i));
    return absl::OkStatus();
  }

  absl::Status CreateDevices(const tf::SessionOptions& options, const std::string& prefix,
                             std::vector<std::unique_ptr<tf::Device>>* devices) override {
    for (int i = 0; i < kDevices; ++i) {
      devices->push_back(
          std::make_unique<Device>(options, absl::StrCat(prefix, "/device:", kType, ":", i)));
    }
    return absl::OkStatus();
  }
};

// Has the GPU kernel's memory types, and does the work with another kernel.
class Delegate : public tf::OpKernel {
 public:
  Delegate(tf::OpKernelConstruction* context, tf::OpKernel* worker)
      : OpKernel(context), worker_(worker) {}
  void Compute(tf::OpKernelContext* context) override { worker_->Compute(context); }

 private:
  const std::unique_ptr<tf::OpKernel> worker_;
};

tf::OpKernel* MakeKernel(tf::OpKernelConstruction* context) {
  const char* type = emulated_ops.count(context->def().op()) ? tf::DEVICE_GPU : tf::DEVICE_CPU;
  std::shared_ptr<const tf::NodeProperties> node;
  tf::OpKernel* worker = nullptr;
  absl::Status status =
      tf::NodeProperties::CreateFromNodeDef(context->def(), tf::OpRegistry::Global(), &node);
  if (status.ok()) {
    status = tf::CreateOpKernel(type, context->device(), tf::cpu_allocator(),
                                context->function_library(), context->resource_manager(), node,
                                context->graph_def_version(), &worker);
  }
  context->SetStatus(status);
  return !status.ok() || worker->AsAsync() ? worker : new Delegate(context, worker);
}

// The runtime's own ops, whose kernels for any device must not be replaced by the CPU's.
bool BelongsToTheRuntime(const std::string& op) {
  static const std::set<std::string> names = absl::StrSplit(
      "Case Const ControlTrigger DestroyResourceOp DeviceIndex Enter Exit FakeParam HostConst "
      "Identity IdentityN If LoopCond Merge NextIteration NoOp PartitionedCall Placeholder "
      "ReadVariableOp StatefulPartitionedCall StatelessCase StatelessIf StatelessWhile Switch "
      "VarHandleOp While",
      ' ');
  return names.count(op) || op[0] == '_' || absl::StrContains(op, "Iterator") ||
         absl::StrContains(op, "Dataset");
}

}  // namespace

// Call it before TensorFlow makes its devices. `plugin_ops` is separated by spaces.
extern "C" void InstallStandIn(const char* plugin_ops) {
  emulated_ops = absl::StrSplit(plugin_ops, ' ');
  tf::DeviceFactory::Register(kType, std::make_unique<Factory>(), kGpuPriority, false);
  const tf::KernelList kernels = tf::GetAllRegisteredKernels();
  std::set<std::pair<std::string, std::string>> known;
  for (const tf::KernelDef& kernel : kernels.kernel())
    known.emplace(kernel.op(), kernel.device_type());
  for (const tf::KernelDef& kernel : kernels.kernel()) {
    const std::string& op = kernel.op();
    if (kernel.device_type() != tf::DEVICE_GPU || !kernel.label().empty()) continue;
    if (!known.count({op, tf::DEVICE_CPU}) || absl::StrContains(op, "Xla")) continue;
    if (known.count({op, tf::DEVICE_DEFAULT}) && BelongsToTheRuntime(op)) continue;
    auto* copy = new tf::KernelDef(kernel);
    copy->set_device_type(kType);
    tf::kernel_factory::OpKernelRegistrar(copy, "Delegate", MakeKernel);
  }
}

// A line for each copy to the host since the last call: bytes, dtype, shape and name.
extern "C" const char* TakeCopyLog() {
  static std::string taken;
  const std::lock_guard<std::mutex> lock(log_mutex);
  return (taken = std::exchange(copy_log, "")).c_str();
}
