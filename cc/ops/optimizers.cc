#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace tf_plugin {
namespace {

using ::tensorflow::shape_inference::InferenceContext;
using ::tensorflow::shape_inference::ShapeHandle;

// A line of an op's definition, and its line of documentation.
struct Argument {
  std::string name, type, description;
};

struct SamplerDefinition {
  std::string name;
  std::vector<Argument> slots, settings;
};

absl::Status SamplerShape(InferenceContext* c) {
  std::vector<ShapeHandle> variables, gradients;
  absl::Status status = c->input("var", &variables);
  status.Update(c->input("grad", &gradients));
  if (status.ok() && gradients.size() != variables.size()) {
    return absl::InvalidArgumentError(absl::StrCat("grad must have one tensor for each of the ",
                                                   variables.size(), " variables; got ",
                                                   gradients.size()));
  }
  return status;
}

void Register(const SamplerDefinition& sampler, bool sparse) {
  ::tensorflow::register_op::OpDefBuilderWrapper op(
      absl::StrCat(sparse ? "Sparse" : "", "Apply", sampler.name).c_str());
  std::string doc =
      absl::StrCat("Takes one ", sampler.name,
                   " step on all of the variables, or on none if any input is bad.\n");
  const auto declare = [&](const Argument& argument) {
    absl::StrAppend(&doc, "\n", argument.name, ": ", argument.description);
    return absl::StrCat(argument.name, ": ", argument.type);
  };
  const auto input = [&](const Argument& argument) { op.Input(declare(argument)); };
  const auto attribute = [&](const Argument& argument) { op.Attr(declare(argument)); };

  input({"var", "N * resource", "The weights. Their dtypes may differ."});
  for (const Argument& slot : sampler.slots) input(slot);
  if (sparse) {
    input({"grad", "T", "For each variable, in its dtype, one row for each index."});
    input({"indices", "N * Tindices", "Vectors of row numbers. Repeated ones are summed."});
  } else {
    input({"grad", "T", "The gradient of the mean loss, in each variable's dtype and shape."});
  }
  input({"learning_rate", "double", "Finite and not negative."});
  input({"temperature", "double", "Finite and not negative. 1 samples the posterior."});
  input({"data_size", "double", "How many terms the whole data set has."});
  input({"prior_stddev", "double", "Of a zero-mean Gaussian prior; infinity for none."});
  for (const Argument& setting : sampler.settings) input(setting);
  input({"seed", "int64", "The key of the noise."});
  input({"step", "int64", "How many steps came before this one."});

  attribute({"variable_ids", "list(int)", "Different numbers, which select the noise."});
  op.Attr("N: int >= 1").Attr("T: list({half, bfloat16, float, double}) >= 1");
  if (sparse) {
    op.Attr("Tindices: {int32, int64}");
    attribute({"lazy", "bool = false", "Leaves rows that have no index as they are."});
  }
  attribute({"use_locking", "bool = false", "The variables are locked either way."});
  op.SetShapeFn(SamplerShape).Doc(doc)();
}

REGISTER_OP("ApplyFusedUpdate")
    .Input("variables: N * resource")
    .Input("inputs: T")
    .Input("seed: int64")
    .Input("step: int64")
    .Output("total: double")
    .Attr("N: int >= 0")
    .Attr("T: list({half, bfloat16, float, double, bool, int32, int64}) >= 0")
    // Not a list: eager ops whose lists differ only inside a long string would share one kernel.
    .Attr("regions: string")
    .Attr("jobs: string")
    .Attr("totals: int >= 0 = 0")
    .SetShapeFn([](InferenceContext* context) {
      int64_t totals = 0;
      const absl::Status found = context->GetAttr("totals", &totals);
      context->set_output(0, totals > 0 ? context->Vector(totals) : context->Scalar());
      return found;
    })
    .Doc(R"doc(
Runs regions that update variables in place, or changes none if any input is bad.

inputs: Gradients, the indices of sparse ones, and what the regions need besides.
seed: The key of the noise.
step: How many steps came before this one, which also selects the noise.
total: The sum of the outputs that the jobs send to it.
regions: Their texts, one after another.
jobs: What each region reads and writes, as text with a version.
totals: The length of `total`, or 0 for a scalar.
)doc");

[[maybe_unused]] const bool kRegistered = [] {
  const SamplerDefinition samplers[] = {
      {"SGLD", {}, {}},
      {"PSGLD",
       {{"mean_square", "N * resource", "Of gradients: float64 for float64, else float32."}},
       {{"rho", "double", "The decay of `mean_square`, from 0 to 1."},
        {"epsilon", "double", "Added to the root of `mean_square`. Positive."},
        {"freeze_after", "int64", "`mean_square` is fixed from this step; negative for never."}}},
      {"SGHMC",
       {{"velocity", "N * resource", "The last change: float64 for float64, else float32."}},
       {{"momentum", "double", "The decay of `velocity`: at least 0, and less than 1."}}},
  };
  for (const SamplerDefinition& sampler : samplers) {
    Register(sampler, /*sparse=*/false);
    Register(sampler, /*sparse=*/true);
  }
  return true;
}();

}  // namespace
}  // namespace tf_plugin
