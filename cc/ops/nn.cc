// The ops of layers. An optional input, or a gradient that is not wanted, has shape [0].
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace tf_plugin {
namespace {

using ::tensorflow::shape_inference::DimensionHandle;
using ::tensorflow::shape_inference::InferenceContext;
using ::tensorflow::shape_inference::ShapeHandle;

constexpr char kActivation[] = "activation: {'none', 'relu', 'relu6'} = 'none'";
constexpr char kCell[] = "cell: {'lstm', 'gru_reset_after', 'gru_reset_before'}";

// These functions give a size as unknown where the inputs are wrong. The kernels say what is wrong.

template <class T>
T Attribute(InferenceContext* c, const char* name, const T& otherwise = {}) {
  T value;
  return c->GetAttr(name, &value).ok() ? value : otherwise;
}

DimensionHandle Size(InferenceContext* c, int input, int axis) {
  const int rank = c->Rank(c->input(input));
  return axis < rank && -axis <= rank ? c->Dim(c->input(input), axis) : c->UnknownDim();
}

DimensionHandle Times(InferenceContext* c, DimensionHandle size, int64_t factor) {
  const bool fits = c->ValueKnown(size) && 1.0 * c->Value(size) * factor < 0x1p62;
  return fits ? c->MakeDim(c->Value(size) * factor) : c->UnknownDim();
}

ShapeHandle WithLast(InferenceContext* c, int input, DimensionHandle size) {
  ShapeHandle shape;
  return c->ReplaceDim(c->input(input), -1, size, &shape).ok() ? shape : c->UnknownShape();
}

ShapeHandle IfWanted(InferenceContext* c, const char* attribute, ShapeHandle shape) {
  return Attribute<bool>(c, attribute) ? shape : c->Vector(0);
}

absl::Status Outputs(InferenceContext* c, const std::vector<ShapeHandle>& shapes) {
  for (int i = 0; i < c->num_outputs(); ++i) c->set_output(i, shapes[i]);
  return absl::OkStatus();
}

absl::Status LikeInputs(InferenceContext* c) {
  for (int i = 0; i < c->num_outputs(); ++i) c->set_output(i, c->input(i));
  return absl::OkStatus();
}

absl::Status DenseShape(InferenceContext* c) {
  return Outputs(c, {WithLast(c, 0, Size(c, 1, Attribute<bool>(c, "transposed") ? 0 : 1))});
}

absl::Status GradientShapes(InferenceContext* c, int upstream) {
  return Outputs(c,
                 {IfWanted(c, "for_x", c->input(0)), IfWanted(c, "for_weights", c->input(1)),
                  IfWanted(c, "for_bias", c->Vector(Size(c, upstream, -1))), c->input(upstream)});
}

absl::Status ProductGradientShape(InferenceContext* c) { return GradientShapes(c, 3); }
absl::Status EntropyGradientShape(InferenceContext* c) { return GradientShapes(c, 2); }

// How often a window fits along the rows, for axis 0, or along the columns.
DimensionHandle Fits(InferenceContext* c, int axis, int64_t taps) {
  const auto strides = Attribute<std::vector<int32_t>>(c, "strides");
  const auto dilations = Attribute<std::vector<int32_t>>(c, "dilations", {1, 1});
  const auto padding = Attribute<std::vector<int32_t>>(c, "padding", {0, 0, 0, 0});
  const int64_t size = c->Value(Size(c, 0, 1 + axis));
  if (strides.size() != 2 || dilations.size() != 2 || padding.size() != 4 || strides[axis] < 1 ||
      size < 0 || size >> 40 != 0 || taps < 1 || taps >> 31 != 0) {
    return c->UnknownDim();
  }
  const int64_t extra = int64_t{padding[2 * axis]} + padding[2 * axis + 1];
  const int64_t lost = Attribute<bool>(c, "same") ? 0 : (taps - 1) * dilations[axis] - extra;
  const int64_t room = size - lost + strides[axis] - 1;
  return room < 0 ? c->UnknownDim() : c->MakeDim(room / strides[axis]);
}

absl::Status ConvolutionShape(InferenceContext* c) {
  if (!Attribute<bool>(c, "transposed")) {
    return Outputs(c, {c->MakeShape({Size(c, 0, 0), Fits(c, 0, c->Value(Size(c, 1, 0))),
                                     Fits(c, 1, c->Value(Size(c, 1, 1))), Size(c, 1, 3)})});
  }
  ShapeHandle size;
  absl::Status status = c->MakeShapeFromShapeTensor(5, &size);
  if (status.ok()) status = c->WithRank(size, 2, &size);
  if (!status.ok()) return status;
  return Outputs(c, {c->MakeShape({Size(c, 0, 0), c->Dim(size, 0), c->Dim(size, 1),
                                   Times(c, Size(c, 1, 2), Attribute<int32_t>(c, "groups"))})});
}

absl::Status PoolShape(InferenceContext* c) {
  auto window = Attribute<std::vector<int32_t>>(c, "window");
  window.resize(2);
  return Outputs(
      c,
      {c->MakeShape({Size(c, 0, 0), Fits(c, 0, window[0]), Fits(c, 1, window[1]), Size(c, 0, 3)})});
}

absl::Status BatchNormShape(InferenceContext* c) {
  return Outputs(c, {c->input(0), c->input(1), c->input(1)});
}

absl::Status EntropyShape(InferenceContext* c) {
  return Outputs(c, {c->input(1), WithLast(c, 0, c->MakeDim(2))});
}

ShapeHandle PerQuery(InferenceContext* c, DimensionHandle size) {
  return c->MakeShape({Size(c, 0, 0), Size(c, 0, 2), Size(c, 0, 1), size});
}

absl::Status AttentionShape(InferenceContext* c) {
  return Outputs(c, {WithLast(c, 0, Size(c, 2, 3)), PerQuery(c, c->MakeDim(2))});
}

absl::Status AttentionGradientShape(InferenceContext* c) {
  return Outputs(c, {c->input(0), c->input(1), c->input(2),
                     IfWanted(c, "for_bias", PerQuery(c, Size(c, 1, 1)))});
}

absl::Status RecurrenceShape(InferenceContext* c) {
  const DimensionHandle units = Size(c, 1, 0);
  const int64_t kept = Attribute<std::string>(c, "cell") == "lstm" ? 5 : 4;
  return Outputs(
      c, {WithLast(c, 0, units), c->input(3), c->input(4), WithLast(c, 0, Times(c, units, kept))});
}

// y = activation(x weights * scale + bias + residual).
REGISTER_OP("FastDense")
    .Input("x: float")
    .Input("weights: float")
    .Input("scale: float")
    .Input("bias: float")
    .Input("residual: float")
    .Output("y: float")
    .Attr("transposed: bool = false")
    .Attr(kActivation)
    .SetShapeFn(DenseShape);

// Reads y only if there is an activation.
REGISTER_OP("FastDenseGrad")
    .Input("x: float")
    .Input("weights: float")
    .Input("y: float")
    .Input("upstream: float")
    .Output("x_gradient: float")
    .Output("weights_gradient: float")
    .Output("bias_gradient: float")
    .Output("residual_gradient: float")
    .Attr("transposed: bool = false")
    .Attr(kActivation)
    .Attr("for_x: bool = true")
    .Attr("for_weights: bool = true")
    .Attr("for_bias: bool = true")
    .SetShapeFn(ProductGradientShape);

// The same with a convolution. A transposed one takes the height and width of y as `size`.
REGISTER_OP("FastConv")
    .Input("x: float")
    .Input("weights: float")
    .Input("scale: float")
    .Input("bias: float")
    .Input("residual: float")
    .Input("size: int32")
    .Output("y: float")
    .Attr("transposed: bool = false")
    .Attr(kActivation)
    .Attr("strides: list(int) = [1, 1]")
    .Attr("dilations: list(int) = [1, 1]")
    .Attr("padding: list(int) = [0, 0, 0, 0]")
    .Attr("same: bool = false")
    .Attr("groups: int >= 1 = 1")
    .SetShapeFn(ConvolutionShape);

REGISTER_OP("FastConvGrad")
    .Input("x: float")
    .Input("weights: float")
    .Input("y: float")
    .Input("upstream: float")
    .Output("x_gradient: float")
    .Output("weights_gradient: float")
    .Output("bias_gradient: float")
    .Output("residual_gradient: float")
    .Attr("transposed: bool = false")
    .Attr(kActivation)
    .Attr("strides: list(int) = [1, 1]")
    .Attr("dilations: list(int) = [1, 1]")
    .Attr("padding: list(int) = [0, 0, 0, 0]")
    .Attr("same: bool = false")
    .Attr("groups: int >= 1 = 1")
    .Attr("for_x: bool = true")
    .Attr("for_weights: bool = true")
    .Attr("for_bias: bool = true")
    .SetShapeFn(ProductGradientShape);

REGISTER_OP("FastPool")
    .Input("x: float")
    .Output("y: float")
    .Attr("window: list(int)")
    .Attr("strides: list(int)")
    .Attr("same: bool = false")
    .Attr("largest: bool = true")
    .SetShapeFn(PoolShape);

REGISTER_OP("FastPoolGrad")
    .Input("x: float")
    .Input("y: float")
    .Input("upstream: float")
    .Output("x_gradient: float")
    .Attr("window: list(int)")
    .Attr("strides: list(int)")
    .Attr("same: bool = false")
    .Attr("largest: bool = true")
    .SetShapeFn(LikeInputs);

REGISTER_OP("FastBatchNorm")
    .Input("x: float")
    .Input("scale: float")
    .Input("bias: float")
    .Input("residual: float")
    .Output("y: float")
    .Output("mean: float")
    .Output("variance: float")
    .Attr("epsilon: float")
    .Attr(kActivation)
    .SetShapeFn(BatchNormShape);

// y is given only if there was a residual.
REGISTER_OP("FastBatchNormGrad")
    .Input("x: float")
    .Input("scale: float")
    .Input("bias: float")
    .Input("y: float")
    .Input("mean: float")
    .Input("variance: float")
    .Input("upstream: float")
    .Input("mean_upstream: float")
    .Input("variance_upstream: float")
    .Output("x_gradient: float")
    .Output("scale_gradient: float")
    .Output("bias_gradient: float")
    .Output("residual_gradient: float")
    .Attr("epsilon: float")
    .Attr(kActivation)
    .SetShapeFn(LikeInputs);

// What is kept is multiplied by `gain`.
REGISTER_OP("FastDropout")
    .Input("x: float")
    .Input("seed: int32")
    .Output("y: float")
    .Attr("rate: float")
    .Attr("gain: float")
    .SetShapeFn(LikeInputs);

REGISTER_OP("FastCrossEntropy")
    .Input("logits: float")
    .Input("labels: int64")
    .Input("counted: bool")
    .Output("losses: float")
    .Output("statistics: float")
    .SetShapeFn(EntropyShape);

REGISTER_OP("FastCrossEntropyGrad")
    .Input("logits: float")
    .Input("labels: int64")
    .Input("counted: bool")
    .Input("statistics: float")
    .Input("upstream: float")
    .Output("logits_gradient: float")
    .SetShapeFn(LikeInputs);

REGISTER_OP("FastDenseCrossEntropyGrad")
    .Input("x: float")
    .Input("weights: float")
    .Input("logits: float")
    .Input("labels: int64")
    .Input("counted: bool")
    .Input("statistics: float")
    .Input("upstream: float")
    .Output("x_gradient: float")
    .Output("weights_gradient: float")
    .Output("bias_gradient: float")
    .Attr("transposed: bool = false")
    .Attr("for_x: bool = true")
    .Attr("for_weights: bool = true")
    .Attr("for_bias: bool = true")
    .SetShapeFn(EntropyGradientShape);

// With a seed, it drops weights as FastDropout would.
REGISTER_OP("FastAttention")
    .Input("query: float")
    .Input("key: float")
    .Input("value: float")
    .Input("bias: float")
    .Input("mask: bool")
    .Input("seed: int32")
    .Output("output: float")
    .Output("statistics: float")
    .Attr("scale: float")
    .Attr("is_causal: bool = false")
    .Attr("blind_queries_average: bool = true")
    .Attr("rate: float = 0")
    .Attr("gain: float = 1")
    .SetShapeFn(AttentionShape);

REGISTER_OP("FastAttentionGrad")
    .Input("query: float")
    .Input("key: float")
    .Input("value: float")
    .Input("bias: float")
    .Input("mask: bool")
    .Input("seed: int32")
    .Input("output: float")
    .Input("statistics: float")
    .Input("upstream: float")
    .Output("query_gradient: float")
    .Output("key_gradient: float")
    .Output("value_gradient: float")
    .Output("scores_gradient: float")
    .Attr("scale: float")
    .Attr("is_causal: bool = false")
    .Attr("blind_queries_average: bool = true")
    .Attr("rate: float = 0")
    .Attr("gain: float = 1")
    .Attr("for_bias: bool = false")
    .SetShapeFn(AttentionGradientShape);

REGISTER_OP("FastRecurrence")
    .Input("inputs: float")
    .Input("kernel: float")
    .Input("bias: float")
    .Input("first_h: float")
    .Input("first_c: float")
    .Input("mask: bool")
    .Output("sequence: float")
    .Output("last_h: float")
    .Output("last_c: float")
    .Output("kept: float")
    .Attr(kCell)
    .Attr("backwards: bool = false")
    .SetShapeFn(RecurrenceShape);

REGISTER_OP("FastRecurrenceGrad")
    .Input("inputs: float")
    .Input("kernel: float")
    .Input("bias: float")
    .Input("first_h: float")
    .Input("first_c: float")
    .Input("mask: bool")
    .Input("sequence: float")
    .Input("kept: float")
    .Input("sequence_upstream: float")
    .Input("h_upstream: float")
    .Input("c_upstream: float")
    .Output("inputs_gradient: float")
    .Output("kernel_gradient: float")
    .Output("bias_gradient: float")
    .Output("h_gradient: float")
    .Output("c_gradient: float")
    .Attr(kCell)
    .Attr("backwards: bool = false")
    .SetShapeFn(LikeInputs);

}  // namespace
}  // namespace tf_plugin
