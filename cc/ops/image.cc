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
    .SetShapeFn(ProjectiveWarpShape)
    .Doc(R"doc(
Resamples each image through a projective transform.

images: [batch, height, width, channels].
transforms: [batch, 8] or [1, 8]. Each maps output coordinates to input coordinates.
output_shape: The output's height and width.
fill_value: A scalar, [channels] or [batch, channels].
warped: [batch, output height, output width, channels].
round_integers: Whether integer results round, with halves away from zero, or truncate.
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
    .SetShapeFn(GradientShape)
    .Doc(R"doc(
One gradient of ProjectiveWarp, so that those nobody uses are never computed.

upstream: The gradient of the warp's output.
gradient: For each image on its own: like `images`, [batch, 8] or [batch, channels].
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

}  // namespace
}  // namespace tf_plugin
