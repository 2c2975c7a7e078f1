#include "absl/status/status.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace tf_plugin {
namespace {

using ::tensorflow::shape_inference::InferenceContext;
using ::tensorflow::shape_inference::ShapeHandle;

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

REGISTER_OP("ProjectiveWarp")
    .Input("images: T")
    .Input("transforms: float")
    .Input("output_shape: int32")
    .Input("fill_value: T")
    .Output("warped: T")
    .Attr("T: {uint8, int32, int64, half, bfloat16, float, double}")
    .Attr("interpolation: {'nearest', 'bilinear'}")
    .Attr("fill_mode: {'constant', 'nearest', 'reflect', 'wrap'} = 'constant'")
    .SetShapeFn(ProjectiveWarpShape)
    .Doc(R"doc(
Resamples each image through a projective transform.

images: [batch, height, width, channels].
transforms: [batch, 8] or [1, 8]. Each maps output coordinates to input coordinates.
output_shape: The output's height and width.
fill_value: A scalar, [channels] or [batch, channels].
warped: [batch, output height, output width, channels].
)doc");

}  // namespace
}  // namespace tf_plugin
