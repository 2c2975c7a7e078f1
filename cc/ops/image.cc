#include <string>

#include "absl/status/status.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace tf_plugin {
namespace {

using ::tensorflow::shape_inference::InferenceContext;
using ::tensorflow::shape_inference::ShapeHandle;

constexpr char kPixelType[] =
    "T: {uint8, int8, uint16, int16, int32, int64, half, bfloat16, float, double}";
constexpr char kInterpolation[] = "interpolation: {'nearest', 'bilinear', 'bicubic'}";
constexpr char kFillMode[] =
    "fill_mode: {'constant', 'nearest', 'reflect', 'wrap', 'mirror'} = 'constant'";
constexpr char kWithRespectTo[] = "with_respect_to: {'images', 'positions', 'fill_value'}";

absl::Status ProjectiveWarpShape(InferenceContext* c) {
  ShapeHandle images, size, unused;
  absl::Status status = c->WithRank(c->input(0), 4, &images);
  status.Update(c->WithRank(c->input(1), 2, &unused));
  status.Update(c->WithRank(c->input(2), 1, &unused));
  status.Update(c->WithRankAtMost(c->input(3), 2, &unused));
  if (status.ok()) status = c->MakeShapeFromShapeTensor(2, &size);
  if (status.ok()) status = c->WithRank(size, 2, &size);
  if (!status.ok()) return status;
  c->set_output(
      0, c->MakeShape({c->Dim(images, 0), c->Dim(size, 0), c->Dim(size, 1), c->Dim(images, 3)}));
  return absl::OkStatus();
}

absl::Status ResampleShape(InferenceContext* c) {
  ShapeHandle images, coordinates;
  absl::Status status = c->WithRank(c->input(0), 4, &images);
  status.Update(c->WithRank(c->input(1), 3, &coordinates));
  if (!status.ok()) return status;
  c->set_output(0, c->MakeShape({c->Dim(images, 0), c->Dim(coordinates, 1), c->Dim(images, 3)}));
  return absl::OkStatus();
}

absl::Status GradientShape(InferenceContext* c) {
  ShapeHandle images, positions;
  std::string target;
  absl::Status status = c->WithRank(c->input(0), 4, &images);
  status.Update(c->WithRankAtLeast(c->input(1), 2, &positions));
  status.Update(c->GetAttr("with_respect_to", &target));
  if (status.ok()) status = c->ReplaceDim(positions, 0, c->Dim(images, 0), &positions);
  if (!status.ok()) return status;
  c->set_output(0, target == "images"      ? images
                   : target == "positions" ? positions
                                           : c->Matrix(c->Dim(images, 0), c->Dim(images, 3)));
  return absl::OkStatus();
}

absl::Status RandomTransformsShape(InferenceContext* c) {
  ShapeHandle sizes;
  if (absl::Status status = c->WithRank(c->input(1), 2, &sizes); !status.ok()) return status;
  c->set_output(0, c->Matrix(c->Dim(sizes, 0), 8));
  return absl::OkStatus();
}

absl::Status WarpBoxesShape(InferenceContext* c) {
  ShapeHandle boxes;
  if (absl::Status status = c->WithRank(c->input(0), 3, &boxes); !status.ok()) return status;
  c->set_output(0, boxes);
  c->set_output(1, c->Matrix(c->Dim(boxes, 0), c->Dim(boxes, 1)));
  return absl::OkStatus();
}

REGISTER_OP("ProjectiveWarp")
    .Input("images: T")
    .Input("transforms: float")
    .Input("output_shape: int32")
    .Input("fill_value: T")
    .Output("warped: T")
    .Attr(kPixelType)
    .Attr(kInterpolation)
    .Attr(kFillMode)
    .Attr("round_integers: bool = false")
    .Attr("antialias: bool = false")
    .SetShapeFn(ProjectiveWarpShape)
    .Doc(R"doc(
Resamples each image through a projective transform.

images: [batch, height, width, channels].
transforms: [batch, 8] or [1, 8]. Each maps output coordinates to input coordinates.
output_shape: The output's height and width.
fill_value: A scalar, [channels] or [batch, channels].
warped: [batch, output height, output width, channels].
round_integers: Whether integer results round, with halves away from zero, or truncate.
antialias: Whether the filter widens where the warp shrinks.
)doc");

REGISTER_OP("Resample")
    .Input("images: T")
    .Input("coordinates: Tcoordinates")
    .Input("fill_value: T")
    .Output("samples: T")
    .Attr(kPixelType)
    .Attr("Tcoordinates: {float, double}")
    .Attr(kInterpolation)
    .Attr(kFillMode)
    .Attr("round_integers: bool = false")
    .SetShapeFn(ResampleShape)
    .Doc(R"doc(
Samples each image at a list of points. The rest is as for ProjectiveWarp.

coordinates: [batch, points, 2], x before y: float64 for float64 images, else float32.
samples: [batch, points, channels].
)doc");

REGISTER_OP("ProjectiveWarpGrad")
    .Input("images: T")
    .Input("transforms: float")
    .Input("fill_value: T")
    .Input("upstream: T")
    .Output("gradient: T")
    .Attr("T: {float, double}")
    .Attr(kWithRespectTo)
    .Attr(kInterpolation)
    .Attr(kFillMode)
    .Attr("antialias: bool = false")
    .SetShapeFn(GradientShape)
    .Doc(R"doc(
One gradient of ProjectiveWarp, so that those nobody uses are never computed.

upstream: The gradient of the warp's output.
gradient: For each image on its own: like `images`, [batch, 8] or [batch, channels].
antialias: As for ProjectiveWarp. The gradient must then be that of the images.
)doc");

REGISTER_OP("ResampleGrad")
    .Input("images: T")
    .Input("coordinates: T")
    .Input("fill_value: T")
    .Input("upstream: T")
    .Output("gradient: T")
    .Attr("T: {float, double}")
    .Attr(kWithRespectTo)
    .Attr(kInterpolation)
    .Attr(kFillMode)
    .SetShapeFn(GradientShape)
    .Doc(R"doc(
One gradient of Resample.

upstream: The gradient of the samples.
gradient: For each image on its own: like `images`, like `coordinates` or [batch, channels].
)doc");

REGISTER_OP("RandomTransforms")
    .Input("seed: int64")
    .Input("sizes: int32")
    .Input("output_size: int32")
    .Input("ranges: float")
    .Output("transforms: float")
    .Attr("letterbox: bool = false")
    .SetShapeFn(RandomTransformsShape)
    .Doc(R"doc(
Draws a crop, tilt, flip, shear, rotation, zoom and shift for each image, as one transform.

seed: [2]. The same inputs give the same transforms.
sizes: [batch, 2], the height and width of each image.
output_size: The height and width that each crop is resized to.
ranges: [8, 2]. The lowest and highest rotation, shift, zoom, shear and perspective; the chances of
  a horizontal and a vertical flip; and the lowest and highest area and ratio of the crop. A ratio
  of zero stands for the image's own.
transforms: [batch, 8], for ProjectiveWarp.
letterbox: Whether each crop keeps its ratio, and lies in the middle of the output.
)doc");

REGISTER_OP("AugmentImages")
    .Input("images: T")
    .Input("transforms: float")
    .Input("output_shape: int32")
    .Input("fill_value: T")
    .Input("flow: float")
    .Input("crisp_edges: bool")
    .Input("jitter: float")
    .Input("value_range: float")
    .Input("rescaling: float")
    .Output("augmented: out_type")
    .Attr(kPixelType)
    .Attr("out_type: {uint8, int8, uint16, int16, int32, int64, half, bfloat16, float, double}")
    .Attr(kInterpolation)
    .Attr(kFillMode)
    .Attr("round_integers: bool = false")
    .Attr("antialias: bool = false")
    .SetShapeFn(ProjectiveWarpShape)
    .Doc(R"doc(
Warps each image as ProjectiveWarp does, then changes its colours and rescales it, in one pass.

An empty vector leaves out `flow`, `crisp_edges`, `jitter` or `rescaling`. Images of int32, int64
and float64 can only be warped.

flow: [batch, output height, output width, 2], added to each pixel's x and y before the transform.
crisp_edges: [batch]. Whether, instead of following `fill_mode`, each pixel shows either the image
  alone or `fill_value` alone, by where its centre lies.
jitter: [batch, 5], for 1 or 3 channels. The factors of brightness, contrast and saturation; the
  turn of the hue, from -0.5 to 0.5; and a number that is positive for grey. They act in this order.
value_range: Black and white. A factor other than 1 clips to them.
rescaling: [2, channels] or [2, 1]: the factors and then the offsets that are applied last.
augmented: [batch, output height, output width, channels]. Integers are rounded and saturated.
)doc");

REGISTER_OP("WarpBoxes")
    .Input("boxes: T")
    .Input("transforms: float")
    .Input("sizes: int32")
    .Input("output_size: int32")
    .Input("min_visibility: float")
    .Output("moved: T")
    .Output("visible: bool")
    .Attr("T: {float, double}")
    .Attr(
        "box_format: {'xyxy', 'yxyx', 'xywh', 'center_xywh', 'center_yxhw', 'rel_xyxy', "
        "'rel_yxyx', 'rel_xywh', 'rel_center_xywh'}")
    .Attr("erase: bool = false")
    .SetShapeFn(WarpBoxesShape)
    .Doc(R"doc(
Moves boxes with their images, and clips them to the output.

boxes: [batch, count, 4]. Those with no area are padding, and stay as they are.
transforms: [batch, 8], as for ProjectiveWarp.
sizes: [batch, 2], the height and width of each image.
output_size: The height and width of the warped images.
min_visibility: The least fraction of a moved box that must lie within the output.
visible: [batch, count]. Whether each box is visible enough, which padding is not.
box_format: That of `boxes` and `moved`, as Keras names it.
erase: Whether a box that is not visible enough becomes zeros.
)doc");

}  // namespace
}  // namespace tf_plugin
