// Filters, and the ops that measure masks.
#include "absl/status/status.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace tf_plugin {
namespace {

using ::tensorflow::shape_inference::InferenceContext;
using ::tensorflow::shape_inference::ShapeHandle;

constexpr char kPadding[] = "padding: {'constant', 'reflect', 'symmetric'}";

template <int kRank>
absl::Status ShapeOfPixels(InferenceContext* c) {
  ShapeHandle pixels;
  const absl::Status status = c->WithRank(c->input(0), kRank, &pixels);
  if (status.ok()) c->set_output(0, pixels);
  return status;
}

REGISTER_OP("SeparableFilter")
    .Input("pixels: T")
    .Input("down: Tweights")
    .Input("across: Tweights")
    .Input("fill: Tweights")
    .Output("filtered: T")
    .Attr("T: {uint8, float, double}")
    .Attr("Tweights: {float, double}")
    .Attr(kPadding)
    .SetShapeFn(ShapeOfPixels<4>)
    .Doc(R"doc(
Sums the window around each pixel, with the weights `down[i] * across[j]`.

pixels: [batch, height, width, channels].
down: A weight for each row of the window. An even window reaches further down than up.
across: The same for its columns. An even window reaches further right than left.
fill: A scalar, which constant padding holds.
filtered: Like `pixels`. Integers are truncated, with an allowance for rounding errors.
Tweights: float64 for such pixels, and otherwise float32.
padding: As in `tf.pad`.
)doc");

REGISTER_OP("RankFilter")
    .Input("pixels: T")
    .Input("fill: T")
    .Output("filtered: T")
    .Attr("T: {uint8, int64, float, double}")
    .Attr("height: int >= 1")
    .Attr("width: int >= 1")
    .Attr("rank: int >= 0")
    .Attr(kPadding)
    .SetShapeFn(ShapeOfPixels<4>)
    .Doc(R"doc(
Takes the value at one place of the sorted window around each pixel. NaN sorts last.

pixels: [batch, height, width, channels].
fill: A scalar, which constant padding holds.
height: That of the window, which lies as for SeparableFilter.
width: That of the window, which holds up to 65,025 pixels.
rank: The place, where 0 is the least value's.
padding: As in `tf.pad`.
)doc");

REGISTER_OP("DistanceToZero")
    .Input("pixels: uint8")
    .Output("distances: dtype")
    .Attr("dtype: {float, double}")
    .SetShapeFn(ShapeOfPixels<4>)
    .Doc(R"doc(
Gives each pixel its Euclidean distance from the nearest zero of its image and channel.

pixels: [batch, height, width, channels].
distances: Of that shape. Where there is no zero, the square root of the dtype's largest number.
)doc");

REGISTER_OP("LabelComponents")
    .Input("pixels: T")
    .Output("labels: int32")
    .Attr("T: {bool, uint8, int32, int64, float, double}")
    .SetShapeFn(ShapeOfPixels<3>)
    .Doc(R"doc(
Numbers the regions of equal pixels that are not zero, and that touch along an edge.

pixels: [batch, height, width].
labels: Of that shape. Regions count from 1 through the batch, in the order of their first pixels.
)doc");

}  // namespace
}  // namespace tf_plugin
