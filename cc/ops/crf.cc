// The ops of a linear-chain conditional random field; cc/core/nn/crf.h has their meaning.
#include "absl/status/status.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace tf_plugin {
namespace {

using ::tensorflow::shape_inference::InferenceContext;
using ::tensorflow::shape_inference::ShapeHandle;

// Gives each output as many of the potentials' first axes as its rank.
template <int... kRanks>
absl::Status LeadingAxes(InferenceContext* c) {
  ShapeHandle potentials, shape;
  absl::Status status = c->WithRank(c->input(0), 3, &potentials);
  int output = 0;
  for (const int rank : {kRanks...}) {
    if (status.ok()) status = c->Subshape(potentials, 0, rank, &shape);
    if (status.ok()) c->set_output(output++, shape);
  }
  return status;
}

// With tags it gives their negative log likelihood. Tags of shape [0] are absent.
REGISTER_OP("CrfLogNorm")
    .Input("potentials: T")
    .Input("transitions: T")
    .Input("lengths: int64")
    .Input("tags: int64")
    .Output("log_norms: T")
    .Attr("T: {float, double}")
    .SetShapeFn(LeadingAxes<1>);

REGISTER_OP("CrfLogNormGrad")
    .Input("potentials: T")
    .Input("transitions: T")
    .Input("lengths: int64")
    .Input("tags: int64")
    .Input("upstream: T")
    .Output("potentials_gradient: T")
    .Output("transitions_gradient: T")
    .Attr("T: {float, double}")
    .SetShapeFn([](InferenceContext* c) {
      for (int i = 0; i < 2; ++i) c->set_output(i, c->input(i));
      return absl::OkStatus();
    });

REGISTER_OP("CrfDecode")
    .Input("potentials: T")
    .Input("transitions: T")
    .Input("lengths: int64")
    .Output("tags: int32")
    .Output("scores: T")
    .Attr("T: {float, double}")
    .SetShapeFn(LeadingAxes<2, 1>);

}  // namespace
}  // namespace tf_plugin
