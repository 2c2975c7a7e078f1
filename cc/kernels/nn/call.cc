#include "cc/kernels/nn/call.h"

#include <algorithm>

#include "cc/core/runtime/block_cache.h"
#include "tensorflow/core/framework/op.h"

namespace tf_plugin {

Sizes Call::ShapeOf(int input, int least, int most) const {
  const tf::TensorShape& shape = context_->input(input).shape();
  if (shape.dims() < least || shape.dims() > most) {
    Require(false, NameOf(input), " must have rank ", least, least == most ? "" : " or more",
            "; got shape ", shape.DebugString());
  }
  // An empty array may have any other sizes, and their product would overflow or take for ever.
  double size = 1;
  for (int i = 0; i < shape.dims(); ++i) size *= std::max<int64_t>(shape.dim_size(i), 1);
  if (shape.num_elements() == 0 && size >= 0x1p31 - 1) {
    Require(false, NameOf(input), " is empty, and its other sizes are too large");
  }
  const auto sizes = shape.dim_sizes();
  return {sizes.begin(), sizes.end()};
}

bool Call::Has(int input) const {
  const tf::Tensor& tensor = context_->input(input);
  return tensor.dims() != 1 || tensor.dim_size(0) != 0;
}

const void* Call::Checked(int input, const Sizes& shape) const {
  const tf::Tensor& tensor = context_->input(input);
  if (!CheckShape(tensor, "", shape).ok()) throw Refusal{CheckShape(tensor, NameOf(input), shape)};
  return tensor.data();
}

std::string Call::NameOf(int input) const {
  const tf::OpDef* definition;
  tf::OpRegistry::Global()
      ->LookUpOpDef(context_->op_kernel().type_string(), &definition)
      .IgnoreError();
  return definition->input_arg(input).name();
}

float* Call::Output(const Sizes& shape, bool wanted) {
  tf::Tensor* output;
  const absl::Status status =
      AllocateOutput(context_, next_output_++, wanted ? shape : Sizes{0}, &output);
  if (!status.ok()) throw Refusal{status};
  BlockCache::Shared().ExpectRepeats();
  return wanted ? static_cast<float*>(output->data()) : nullptr;
}

float* Call::OutputOver(int input) {
  tf::Tensor* output;
  const tf::TensorShape& shape = context_->input(input).shape();
  if (!context_->forward_input_to_output_with_shape(input, next_output_, shape, &output)) {
    return Output(ShapeOf(input, 0));
  }
  ++next_output_;
  return static_cast<float*>(output->data());
}

void Call::OutputInput(int input) { context_->set_output(next_output_++, context_->input(input)); }

int64_t RowsOf(const Sizes& shape) {
  int64_t rows = 1;
  for (size_t i = 0; i + 1 < shape.size(); ++i) rows *= shape[i];
  return rows;
}

Sizes WithLast(Sizes shape, int64_t size) {
  shape.back() = size;
  return shape;
}

nn::Activation LayerKernel::ActivationAttribute() const {
  const auto name = Attribute<std::string>("activation");
  if (name == "relu") return nn::Activation::kRelu;
  return name == "relu6" ? nn::Activation::kRelu6 : nn::Activation::kNone;
}

absl::Status LayerKernel::Run(tf::OpKernelContext* context) const {
  try {
    Call call(context, instruction_set());
    Work(call);
  } catch (const Refusal& refusal) {
    return refusal.status;
  }
  return absl::OkStatus();
}

}  // namespace tf_plugin
