// Runs a user's C function, which Python has registered as a backend with the op's name.
#include <algorithm>
#include <chrono>
#include <cstring>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "cc/core/elementwise/broadcast.h"
#include "cc/kernels/common/native_kernel.h"
#include "cc/kernels/elementwise/backends.h"
#include "cc/kernels/extend/dlpack_tensor.h"

namespace tf_plugin {
namespace {

// The elements in one call. It is fixed, so that results do not depend on the number of threads.
constexpr int64_t kTile = 2048;
constexpr double kCyclesPerNanosecond = 3;

Shape ShapeOf(const tf::Tensor& tensor) {
  const auto sizes = tensor.shape().dim_sizes();
  return {sizes.begin(), sizes.end()};
}

template <class Call>
absl::Status Checked(const ForeignFunction& function, const Call& call) {
  std::string fault;
  try {
    const int status = call();
    if (status == 0) return absl::OkStatus();
    fault = absl::StrCat("failed with status ", status);
  } catch (const std::exception& error) {
    fault = absl::StrCat("threw an exception: ", error.what());
  }
  return absl::InternalError(
      absl::StrCat(function.symbol, " of the op '", function.backend, "' ", fault));
}

template <class T>
class CFunctionKernel : public NativeKernel {
 public:
  explicit CFunctionKernel(tf::OpKernelConstruction* context) : NativeKernel(context) {
    tf::DataTypeVector inputs, scalars;
    OP_REQUIRES_OK(context, context->GetAttr("op_name", &op_name_));
    OP_REQUIRES_OK(context, context->GetAttr("function", &function_));
    OP_REQUIRES_OK(context, context->GetAttr("defined_in", &defined_in_));
    OP_REQUIRES_OK(context, context->GetAttr("Tin", &inputs));
    OP_REQUIRES_OK(context, context->GetAttr("Tscalars", &scalars));
    OP_REQUIRES_OK(context, context->GetAttr("N", &shapes_));
    inputs_ = inputs.size();
    scalars_ = scalars.size();
    OP_REQUIRES(context, num_outputs() == std::max(shapes_, 1),
                InvalidArgument("there are ", shapes_, " shapes for ", num_outputs(), " outputs"));
    for (const tf::DataType type : scalars) {
      OP_REQUIRES(context, type == kType || type == tf::DT_INT64,
                  InvalidArgument("scalars must be of type T or int64; got ", DtypeName(type)));
    }
    inputs.insert(inputs.end(), output_types().begin(), output_types().end());
    for (const tf::DataType type : inputs) {
      OP_REQUIRES(context, shapes_ == 0 ? type == kType : DlpackType(type).has_value(),
                  InvalidArgument("the op '", op_name_, "' cannot have a tensor of type ",
                                  DtypeName(type)));
    }
  }

 private:
  static constexpr tf::DataType kType = tf::DataTypeToEnum<T>::value;

  absl::Status Run(tf::OpKernelContext* context) const override {
    const auto found = FindRegistered(op_name_, function_, std::is_same_v<T, double>);
    if (!found.has_value()) {
      return absl::FailedPreconditionError(
          absl::StrCat("The custom op '", op_name_, "' is not defined: ",
                       defined_in_ == "__main__" ? "run the code that defines it"
                                                 : absl::StrCat("`import ", defined_in_, "`"),
                       " first."));
    }
    if (*found == nullptr || (*found)->arity != static_cast<size_t>(inputs_ + scalars_ + shapes_)) {
      return absl::FailedPreconditionError(
          absl::StrCat("The custom op '", op_name_, "' has been defined again, without the ",
                       DtypeName(kType), " function that this graph calls: ", function_));
    }
    ForeignFunction function = **found;
    TF_PLUGIN_RETURN_IF_ERROR(BindScalars(context, function));
    return shapes_ == 0 ? RunOnElements(context, function) : RunOnTensors(context, function);
  }

  // Turns each argument that is passed by value into a literal.
  absl::Status BindScalars(tf::OpKernelContext* context, ForeignFunction& function) const {
    for (ForeignArgument& argument : function.arguments) {
      const int64_t index = argument.integer;
      const bool by_value = argument.kind == ForeignArgument::kScalarOperand;
      if (!by_value && argument.kind != ForeignArgument::kOperand) continue;
      if (by_value != (index >= inputs_ && index < inputs_ + scalars_)) {
        return InvalidArgument("the op '", op_name_, "' has another number of scalars");
      }
      if (!by_value) continue;
      const tf::Tensor& value = context->input(index);
      TF_PLUGIN_RETURN_IF_ERROR(CheckShape(value, "an input that is passed by value", {}));
      argument = value.dtype() == kType
                     ? ForeignArgument{ForeignArgument::kReal, 0, value.scalar<T>()()}
                     : ForeignArgument{ForeignArgument::kInteger, value.scalar<int64_t>()(), 0};
    }
    function.arity = inputs_;
    return absl::OkStatus();
  }

  absl::Status RunOnTensors(tf::OpKernelContext* context, const ForeignFunction& function) const {
    std::vector<std::optional<DlpackTensor>> tensors(inputs_ + scalars_ + shapes_);
    for (int i = 0; i < inputs_; ++i) tensors[i].emplace(context->input(i));
    for (int i = 0; i < shapes_; ++i) {
      const tf::Tensor& sizes = context->input(inputs_ + scalars_ + i);
      if (sizes.dims() != 1) return InvalidArgument("an output's shape must be a vector");
      const int32_t* const first = sizes.flat<int32_t>().data();
      const Shape shape(first, first + sizes.NumElements());
      if (std::any_of(shape.begin(), shape.end(), [](int64_t size) { return size < 0; })) {
        return InvalidArgument("the op '", op_name_, "' would have an output of shape [",
                               sizes.SummarizeValue(16), "]");
      }
      tf::Tensor* output;
      TF_PLUGIN_RETURN_IF_ERROR(AllocateOutput(context, i, shape, &output));
      if (output->TotalBytes() > 0) std::memset(output->data(), 0, output->TotalBytes());
      tensors[inputs_ + scalars_ + i].emplace(*output);
    }
    std::vector<const void*> pointers;
    for (const auto& tensor : tensors) pointers.push_back(tensor ? tensor->get() : nullptr);
    return Checked(function, [&] { return CallForeignOnce<T>(function, pointers.data()); });
  }

  absl::StatusOr<Shape> BroadcastShape(tf::OpKernelContext* context) const {
    Shape shape;
    for (int i = 0; i < inputs_; ++i) {
      const Shape own = ShapeOf(context->input(i));
      if (own.size() > shape.size()) shape.insert(shape.begin(), own.size() - shape.size(), 1);
      for (size_t back = 1; back <= own.size(); ++back) {
        int64_t& size = shape[shape.size() - back];
        const int64_t other = own[own.size() - back];
        if (size != other && size != 1 && other != 1) {
          return InvalidArgument("the inputs of the op '", op_name_, "' do not broadcast: input ",
                                 i, " has shape ", context->input(i).shape().DebugString(),
                                 ", where an earlier one has a size of ", size);
        }
        if (size == 1) size = other;
      }
    }
    return shape;
  }

  absl::Status RunOnElements(tf::OpKernelContext* context, const ForeignFunction& function) const {
    const absl::StatusOr<Shape> shape = BroadcastShape(context);
    TF_PLUGIN_RETURN_IF_ERROR(shape.status());
    tf::Tensor* output;
    TF_PLUGIN_RETURN_IF_ERROR(AllocateOutput(context, 0, *shape, &output));
    const int64_t size = output->NumElements(), tiles = (size + kTile - 1) / kTile;
    if (size == 0) return absl::OkStatus();

    std::mutex mutex;
    absl::Status status;
    const auto work = [&](int64_t begin, int64_t end) {
      const absl::Status own = Checked(function, [&] {
        return CallOnRange(context, function, *shape, begin * kTile, std::min(end * kTile, size),
                           static_cast<T*>(output->data()));
      });
      const std::lock_guard<std::mutex> lock(mutex);
      status.Update(own);
    };
    if (function.lock != nullptr || tiles == 1) {
      work(0, tiles);
      return status;
    }
    // Nothing says what the function costs, so the first tile is timed.
    const auto start = std::chrono::steady_clock::now();
    work(0, 1);
    const std::chrono::duration<double, std::nano> cost = std::chrono::steady_clock::now() - start;
    if (!status.ok()) return status;
    ParallelFor(context, tiles - 1, cost.count() * kCyclesPerNanosecond,
                [&](int64_t begin, int64_t end) { work(begin + 1, end + 1); });
    return status;
  }

  int CallOnRange(tf::OpKernelContext* context, const ForeignFunction& function, const Shape& shape,
                  int64_t begin, int64_t end, T* out) const {
    const int64_t size = tf::TensorShape(shape).num_elements();
    Broadcast broadcasts[kMostOperands];
    std::vector<T> copies[kMostOperands];  // A tile of each input that is broadcast.
    for (int k = 0; k < inputs_; ++k) {
      if (context->input(k).NumElements() == size) continue;
      broadcasts[k] = Broadcast(ShapeOf(context->input(k)), shape);
      copies[k].resize(std::min(kTile, size));
    }
    for (int64_t first = begin; first < end; first += kTile) {
      const int64_t count = std::min(kTile, end - first);
      const T* operands[kMostOperands];
      for (int k = 0; k < inputs_; ++k) {
        const T* const input = static_cast<const T*>(context->input(k).data());
        T* const copy = copies[k].data();
        operands[k] = copies[k].empty() ? input + first : copy;
        if (copies[k].empty() || (first > begin && kTile % broadcasts[k].period() == 0)) continue;
        broadcasts[k].ForEachRun(first, count, [&](int64_t index, int64_t done, int64_t length) {
          if (broadcasts[k].moves()) {
            std::copy_n(input + index, length, copy + done);
          } else {
            std::fill_n(copy + done, length, input[index]);
          }
        });
      }
      if (const int status = CallForeign(function, operands, out + first, count)) return status;
    }
    return 0;
  }

  std::string op_name_, function_, defined_in_;
  int inputs_, scalars_, shapes_;
};

REGISTER_KERNEL_BUILDER(Name("CFunction").Device(tf::DEVICE_CPU).TypeConstraint<float>("T"),
                        CFunctionKernel<float>);
REGISTER_KERNEL_BUILDER(Name("CFunction").Device(tf::DEVICE_CPU).TypeConstraint<double>("T"),
                        CFunctionKernel<double>);

}  // namespace
}  // namespace tf_plugin
