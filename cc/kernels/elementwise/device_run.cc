#include "cc/kernels/elementwise/device_run.h"

#include <algorithm>
#include <exception>
#include <map>
#include <mutex>
#include <new>
#include <string>
#include <type_traits>
#include <utility>

#include "cc/core/elementwise/expand.h"
#include "cc/core/elementwise/shapes.h"

namespace tf_plugin {
namespace {

using Functions = std::vector<std::shared_ptr<const ForeignFunction>>;
using DeviceFunction = int (*)(const void* const* operands, void* out, size_t size);
using DeviceBuffer = std::unique_ptr<void, void (*)(void*)>;

template <class T>
class DeviceRun {
 public:
  DeviceRun(const Region& region, const Functions& functions, const ForeignFunction& owner)
      : region_(region),
        functions_(functions),
        backend_(owner.backend),
        device_(*owner.device),
        values_(region.instructions.size()) {}

  absl::Status Run(tf::OpKernelContext* context) {
    TF_PLUGIN_RETURN_IF_ERROR(Prepare(context));
    for (size_t i = 0; i < values_.size(); ++i) {
      if (IsLaunched(i)) TF_PLUGIN_RETURN_IF_ERROR(Launch(i));
    }
    return absl::OkStatus();
  }

 private:
  static constexpr int32_t kHeaderDtype = std::is_same_v<T, float> ? 1 : 2;

  struct Value {
    int readers = 0;  // The operands of launches to come that are this value.
    std::vector<T*> outputs;
    const T* host = nullptr;
    std::vector<T> storage;  // What `host` points to, if that is no tensor.
    // On the device: one for each shape that it is broadcast to, without leading axes of size 1.
    std::map<Shape, DeviceBuffer> buffers;
  };

  bool IsLaunched(int32_t i) const {
    return region_.instructions[i].kind == Instruction::kCall &&
           (values_[i].readers > 0 || !values_[i].outputs.empty());
  }

  absl::Status NotCutForTheDevice() const {
    return absl::FailedPreconditionError(
        absl::StrCat("The backend '", backend_, "' has a device, but had none when this graph was ",
                     "traced. Fuse the model and export it again"));
  }

  absl::Status Prepare(tf::OpKernelContext* context) {
    constexpr tf::DataType kType = tf::DataTypeToEnum<T>::value;
    std::vector<Shape> input_shapes;
    for (int k = 0; k < context->num_inputs(); ++k) {
      if (context->input_dtype(k) != kType) return NotCutForTheDevice();
      const auto sizes = context->input(k).shape().dim_sizes();
      input_shapes.emplace_back(sizes.begin(), sizes.end());
    }
    const std::string misfit = FindShapes(region_, input_shapes, shapes_);
    if (!misfit.empty()) return InvalidArgument(misfit);
    for (int k = 0; k < context->num_outputs(); ++k) {
      const int32_t i = region_.outputs[k];
      if (context->expected_output_dtype(k) != kType ||
          region_.instructions[i].kind != Instruction::kCall) {
        return NotCutForTheDevice();
      }
      tf::Tensor* output;
      TF_PLUGIN_RETURN_IF_ERROR(AllocateOutput(context, k, shapes_[i].result, &output));
      // What an empty output does not need is left out, so the device never sees an empty tensor.
      if (output->NumElements() > 0) values_[i].outputs.push_back(static_cast<T*>(output->data()));
    }
    for (size_t i = values_.size(); i-- > 0;) {
      const Instruction& instruction = region_.instructions[i];
      Value& value = values_[i];
      if (instruction.kind == Instruction::kInput) {
        value.host = static_cast<const T*>(context->input(instruction.index).data());
      } else if (instruction.kind == Instruction::kConstant) {
        value.host = &value.storage.emplace_back(instruction.constant);
      } else if (IsLaunched(i) && functions_[instruction.index]->device == &device_) {
        for (const int32_t operand : instruction.operands) ++values_[operand].readers;
      } else if (IsLaunched(i) || value.readers > 0) {
        return NotCutForTheDevice();
      }
    }
    return absl::OkStatus();
  }

  Shape LayoutOf(int32_t i) const {
    const Shape& shape = shapes_[i].result;
    return {std::find_if(shape.begin(), shape.end(), [](int64_t n) { return n != 1; }),
            shape.end()};
  }

  absl::Status Check(std::string_view function, int status) const {
    if (status == 0) return absl::OkStatus();
    return absl::InternalError(
        absl::StrCat(function, " of the backend '", backend_, "' failed with status ", status));
  }

  absl::Status Allocate(int32_t i, const Shape& shape) {
    DeviceBuffer buffer(device_.allocate(kHeaderDtype, SizeOf(shape)), device_.release);
    if (buffer == nullptr) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "The device of the backend '", backend_, "' is out of memory: it has no room for a ",
          "tensor of shape ", ShapeText(shape),
          ". Use a smaller batch, or keep large ops off the device with fuse's `where`"));
    }
    values_[i].buffers.emplace(shape, std::move(buffer));
    return absl::OkStatus();
  }

  absl::Status Download(int32_t i, T* host) {
    values_[i].host = host;
    const Shape shape = LayoutOf(i);
    return Check("download",
                 device_.download(values_[i].buffers.at(shape).get(), host, SizeOf(shape)));
  }

  // The host broadcasts, so that the device needs to know of no shapes.
  absl::Status Upload(int32_t i, const Shape& shape) {
    Value& value = values_[i];
    const Shape own = LayoutOf(i);
    if (value.host == nullptr) {
      value.storage.resize(SizeOf(own));
      TF_PLUGIN_RETURN_IF_ERROR(Download(i, value.storage.data()));
    }
    TF_PLUGIN_RETURN_IF_ERROR(Allocate(i, shape));
    const int64_t size = SizeOf(shape);
    const std::unique_ptr<T[]> expanded(own == shape ? nullptr : new T[size]);
    if (expanded) Expand(Broadcast(own, shape), value.host, 0, size, expanded.get());
    return Check("upload", device_.upload(value.buffers.at(shape).get(),
                                          expanded ? expanded.get() : value.host, size));
  }

  absl::Status Launch(int32_t i) {
    const Instruction& call = region_.instructions[i];
    const ForeignFunction& function = *functions_[call.index];
    const Shape shape = LayoutOf(i);
    std::vector<const void*> operands;
    for (const int32_t operand : call.operands) {
      const auto& buffers = values_[operand].buffers;
      if (buffers.count(shape) == 0) TF_PLUGIN_RETURN_IF_ERROR(Upload(operand, shape));
      operands.push_back(buffers.at(shape).get());
    }
    TF_PLUGIN_RETURN_IF_ERROR(Allocate(i, shape));
    Value& result = values_[i];
    const int status = reinterpret_cast<DeviceFunction>(function.address)(
        operands.data(), result.buffers.at(shape).get(), SizeOf(shape));
    TF_PLUGIN_RETURN_IF_ERROR(Check(function.symbol, status));
    for (const int32_t operand : call.operands) {
      if (--values_[operand].readers == 0) values_[operand].buffers.clear();
    }
    for (T* const output : result.outputs) {
      if (result.host != nullptr) {
        std::copy_n(result.host, SizeOf(shape), output);
      } else {
        TF_PLUGIN_RETURN_IF_ERROR(Download(i, output));
      }
    }
    if (result.readers == 0) result.buffers.clear();
    return absl::OkStatus();
  }

  const Region& region_;
  const Functions& functions_;
  const std::string& backend_;
  const ForeignDevice& device_;
  std::vector<ValueShapes> shapes_;
  std::vector<Value> values_;
};

}  // namespace

template <class T>
absl::Status RunOnDevice(tf::OpKernelContext* context, const Region& region,
                         const Functions& functions, const ForeignFunction& owner) {
  // The lock covers the whole run, so that two runs do not compete for the device's memory.
  std::unique_lock<std::mutex> lock;
  if (owner.lock) lock = std::unique_lock(*owner.lock);
  try {
    return DeviceRun<T>(region, functions, owner).Run(context);
  } catch (const std::bad_alloc&) {
    throw;  // Every kernel reports this in one way.
  } catch (const std::exception& error) {
    return absl::InternalError(
        absl::StrCat("The backend '", owner.backend, "' threw an exception: ", error.what()));
  }
}

template absl::Status RunOnDevice<float>(tf::OpKernelContext*, const Region&, const Functions&,
                                         const ForeignFunction&);
template absl::Status RunOnDevice<double>(tf::OpKernelContext*, const Region&, const Functions&,
                                          const ForeignFunction&);

}  // namespace tf_plugin
