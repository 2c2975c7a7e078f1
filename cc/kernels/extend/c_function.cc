// Runs a user's C function, which Python has registered as a backend with the op's name.
#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "cc/kernels/common/native_kernel.h"
#include "cc/kernels/elementwise/backends.h"
#include "cc/kernels/extend/dlpack_tensor.h"
#include "cc/kernels/extend/elements.h"
#include "cc/kernels/extend/status.h"
#include "tensorflow/core/framework/tensor_util.h"

namespace tf_plugin {
namespace {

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
    std::optional<ForeignFunction> bound;
    TF_PLUGIN_RETURN_IF_ERROR(BindScalars(context, **found, bound));
    const ForeignFunction& function = bound ? *bound : **found;
    return shapes_ == 0 ? RunOnElements(context, function) : RunOnTensors(context, function);
  }

  // If any argument is passed by value, makes a copy of the function in which it is a literal.
  absl::Status BindScalars(tf::OpKernelContext* context, const ForeignFunction& function,
                           std::optional<ForeignFunction>& bound) const {
    if (scalars_ > 0) bound.emplace(function).arity = inputs_;
    for (size_t i = 0; i < function.arguments.size(); ++i) {
      const ForeignArgument& argument = function.arguments[i];
      const int64_t index = argument.integer;
      const bool by_value = argument.kind == ForeignArgument::kScalarOperand;
      if (!by_value && argument.kind != ForeignArgument::kOperand) continue;
      if (by_value != (index >= inputs_ && index < inputs_ + scalars_)) {
        return InvalidArgument("the op '", op_name_, "' has another number of scalars");
      }
      if (!by_value) continue;
      const tf::Tensor& value = context->input(index);
      TF_PLUGIN_RETURN_IF_ERROR(CheckShape(value, "an input that is passed by value", {}));
      bound->arguments[i] =
          value.dtype() == kType
              ? ForeignArgument{ForeignArgument::kReal, 0, value.scalar<T>()()}
              : ForeignArgument{ForeignArgument::kInteger, value.scalar<int64_t>()(), 0};
    }
    return absl::OkStatus();
  }

  absl::Status RunOnTensors(tf::OpKernelContext* context, const ForeignFunction& function) const {
    std::vector<std::optional<DlpackTensor>> tensors(inputs_ + scalars_ + shapes_);
    std::vector<tf::Tensor> inputs;
    for (int i = 0; i < inputs_; ++i) inputs.push_back(context->input(i));
    // An input may be a variable's own memory, so a function that might write to it gets a copy.
    for (const ForeignArgument& argument : function.arguments) {
      const int64_t i = argument.integer;
      if (argument.kind == ForeignArgument::kOperand && argument.real != 0 && i < inputs_) {
        inputs[i] = tf::tensor::DeepCopy(inputs[i]);
      }
    }
    for (int i = 0; i < inputs_; ++i) tensors[i].emplace(inputs[i]);
    for (int i = 0; i < shapes_; ++i) {
      const tf::Tensor& sizes = context->input(inputs_ + scalars_ + i);
      if (sizes.dims() != 1) return InvalidArgument("an output's shape must be a vector");
      const int32_t* const first = sizes.flat<int32_t>().data();
      const std::vector<int64_t> shape(first, first + sizes.NumElements());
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

  absl::Status RunOnElements(tf::OpKernelContext* context, const ForeignFunction& function) const {
    tf::Tensor* output;
    TF_PLUGIN_RETURN_IF_ERROR(BroadcastOutput(context, op_name_, inputs_, &output));
    return CallOnElements<T>(context, function, inputs_, *output);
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
