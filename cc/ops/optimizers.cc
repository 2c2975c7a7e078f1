#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace tf_plugin {
namespace {

using ::tensorflow::shape_inference::InferenceContext;
using ::tensorflow::shape_inference::ShapeHandle;

constexpr int kPsgldScalars = 9;

absl::Status ApplyPsgldShape(InferenceContext* c) {
  int variables = 0;
  if (absl::Status status = c->GetAttr("N", &variables); !status.ok()) return status;
  const int gradients = c->num_inputs() - 2 * variables - kPsgldScalars;
  if (gradients != variables) {
    return absl::InvalidArgumentError(absl::StrCat("grad must have one tensor for each of the ",
                                                   variables, " variables; got ", gradients));
  }
  for (int i = 3 * variables; i < c->num_inputs(); ++i) {
    ShapeHandle scalar;
    if (absl::Status status = c->WithRank(c->input(i), 0, &scalar); !status.ok()) return status;
  }
  return absl::OkStatus();
}

REGISTER_OP("ApplyPSGLD")
    .Input("var: N * resource")
    .Input("mean_square: N * resource")
    .Input("grad: T")
    .Input("learning_rate: double")
    .Input("temperature: double")
    .Input("data_size: double")
    .Input("prior_stddev: double")
    .Input("rho: double")
    .Input("epsilon: double")
    .Input("freeze_after: int64")
    .Input("seed: int64")
    .Input("step: int64")
    .Attr("variable_ids: list(int)")
    .Attr("N: int >= 1")
    .Attr("T: list({half, bfloat16, float, double}) >= 1")
    .Attr("use_locking: bool = false")
    .SetShapeFn(ApplyPsgldShape)
    .Doc(R"doc(
Takes one pSGLD step on all of the given variables, or on none if any input is bad.

var: The weights. Their dtypes may differ.
mean_square: The running mean of each squared gradient: float64 for float64 weights, else float32.
grad: The gradient of the mean loss for each variable, in its dtype and shape.
learning_rate: Finite and not negative.
temperature: Finite and not negative. 1 samples the posterior and 0 optimises.
data_size: How many terms the whole data set has.
prior_stddev: Of a zero-mean Gaussian prior; infinity for none.
rho: The decay of `mean_square`, from 0 to 1.
epsilon: Added to the root of `mean_square`. Positive.
freeze_after: `mean_square` stays as it is once `step` reaches this; negative for never.
seed: The key of the noise.
step: How many steps came before this one.
variable_ids: A different number for each variable, which selects its noise.
use_locking: As with TensorFlow's dense resource updates, the variables are locked either way.
)doc");

}  // namespace
}  // namespace tf_plugin
