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

absl::StatusOr<int64_t> SizeFor(const ForeignArgument& argument, const tf::TensorShape& shape) {
  int64_t size = argument.kind == ForeignArgument::kRank ? shape.dims() : shape.num_elements();
  if (argument.kind == ForeignArgument::kAxisSize) {
    const int64_t axis = argument.axis + (argument.axis < 0 ? shape.dims() : 0);
    if (axis < 0 || axis >= shape.dims()) {
      return InvalidArgument("is the size of axis ", argument.axis, ", which the shape ",
                             shape.DebugString(), " lacks");
    }
    size = shape.dim_size(axis);
  }
  if (size <= argument.largest) return size;
  return InvalidArgument("is ", size, ", and its parameter holds at most ", argument.largest);
}

template <class T>
class CFunctionKernel : public NativeKernel {
 public:
  explicit CFunctionKernel(tf::OpKernelConstruction* context) : NativeKernel(context) {
    tf::DataTypeVector inputs;
    OP_REQUIRES_OK(context, context->GetAttr("op_name", &op_name_));
    OP_REQUIRES_OK(context, context->GetAttr("function", &function_));
    OP_REQUIRES_OK(context, context->GetAttr("defined_in", &defined_in_));
    OP_REQUIRES_OK(context, context->GetAttr("Tin", &inputs));
    OP_REQUIRES_OK(context, context->GetAttr("N", &shapes_));
    inputs_ = inputs.size();
    scalars_ = num_inputs() - inputs_ - shapes_;
    OP_REQUIRES(context, shapes_ == 0 || num_outputs() == shapes_,
                InvalidArgument("there are ", shapes_, " shapes for ", num_outputs(), " outputs"));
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
                       " first. Without Python, load the file that its save_library wrote, after "
                       "tf_plugin's op library."));
    }
    if (*found == nullptr || !Fits(**found)) {
      return absl::FailedPreconditionError(
          absl::StrCat("The custom op '", op_name_, "' has been defined again, without the ",
                       DtypeName(kType), " function that this graph calls: ", function_));
    }
    return shapes_ == 0 ? RunOnElements(context, **found) : RunOnTensors(context, **found);
  }

  // Whether the function takes this op's inputs, scalars and outputs as what they are.
  bool Fits(const ForeignFunction& function) const {
    if (function.arity != static_cast<size_t>(inputs_ + scalars_ + num_outputs())) return false;
    bool has_length = false;
    for (const ForeignArgument& argument : function.arguments) {
      const int64_t i = argument.integer;
      const bool is_scalar = i >= inputs_ && i < inputs_ + scalars_;
      has_length |= argument.kind == ForeignArgument::kLength;
      if (argument.kind == ForeignArgument::kOperand && is_scalar) return false;
      if (argument.kind >= ForeignArgument::kData && shapes_ == 0 && !is_scalar) return false;
      if (argument.kind == ForeignArgument::kScalarOperand &&
          !(is_scalar && (input_type(i) == kType || input_type(i) == tf::DT_INT64))) {
        return false;
      }
    }
    return has_length == (shapes_ == 0);
  }

  // Turns each scalar, plain pointer and size among the function's arguments into a literal.
  absl::Status Bind(std::vector<tf::Tensor>& operands, ForeignFunction& function) const {
    // An input may be a variable's own memory, so a function that might write to it gets a copy.
    for (const ForeignArgument& argument : function.arguments) {
      const bool is_whole = argument.kind == ForeignArgument::kData ||
                            (argument.kind == ForeignArgument::kOperand && shapes_ > 0);
      if (is_whole && argument.real != 0)
        operands[argument.integer] = tf::tensor::DeepCopy(operands[argument.integer]);
    }
    for (size_t place = 0; place < function.arguments.size(); ++place) {
      ForeignArgument& argument = function.arguments[place];
      if (argument.kind == ForeignArgument::kScalarOperand) {
        const tf::Tensor& value = operands[argument.integer];
        TF_PLUGIN_RETURN_IF_ERROR(CheckShape(value, "an input that is passed by value", {}));
        argument = value.dtype() == kType
                       ? ForeignArgument{ForeignArgument::kReal, 0, value.scalar<T>()()}
                       : ForeignArgument{ForeignArgument::kInteger, value.scalar<int64_t>()()};
      } else if (argument.kind == ForeignArgument::kData) {
        argument = {ForeignArgument::kInteger,
                    reinterpret_cast<intptr_t>(operands[argument.integer].data())};
      } else if (argument.kind > ForeignArgument::kData) {
        const absl::StatusOr<int64_t> size = SizeFor(argument, operands[argument.integer].shape());
        if (!size.ok()) {
          return InvalidArgument("argument ", place + 1, " of ", function.symbol, " in the op '",
                                 op_name_, "' ", size.status().message());
        }
        argument = {ForeignArgument::kInteger, *size};
      }
    }
    return absl::OkStatus();
  }

  absl::Status RunOnTensors(tf::OpKernelContext* context, ForeignFunction function) const {
    std::vector<tf::Tensor> operands;
    for (int i = 0; i < inputs_ + scalars_; ++i) operands.push_back(context->input(i));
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
      operands.push_back(*output);
    }
    TF_PLUGIN_RETURN_IF_ERROR(Bind(operands, function));
    std::vector<std::optional<DlpackTensor>> tensors(operands.size());
    std::vector<const void*> pointers;
    for (size_t i = 0; i < operands.size(); ++i)
      pointers.push_back(tensors[i].emplace(operands[i]).get());
    return Checked(function, [&] { return CallForeignOnce<T>(function, pointers.data(), 0); });
  }

  absl::Status RunOnElements(tf::OpKernelContext* context, const ForeignFunction& function) const {
    TF_PLUGIN_RETURN_IF_ERROR(BroadcastOutputs(context, op_name_, inputs_));
    if (scalars_ == 0) return CallOnElements<T>(context, function, inputs_);
    std::vector<tf::Tensor> operands(inputs_);
    for (int i = 0; i < scalars_; ++i) operands.push_back(context->input(inputs_ + i));
    ForeignFunction bound = function;
    TF_PLUGIN_RETURN_IF_ERROR(Bind(operands, bound));
    return CallOnElements<T>(context, bound, inputs_);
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
