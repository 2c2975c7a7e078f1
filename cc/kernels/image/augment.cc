#include "cc/core/image/augment.h"

#include "cc/kernels/image/sampling_kernel.h"

namespace tf_plugin {
namespace {

enum Input { kFill = 3, kFlow, kCrispEdges, kJitter, kValueRange, kRescaling };

// An empty vector stands for an input that is left out.
bool IsGiven(const tf::Tensor& input) { return input.dims() != 1 || input.dim_size(0) != 0; }

// Leaves `data` null for an input that is left out.
template <class T>
absl::Status ReadOptional(const tf::Tensor& input, std::string_view name,
                          absl::Span<const int64_t> shape, const T** data) {
  if (!IsGiven(input)) return absl::OkStatus();
  *data = static_cast<const T*>(input.data());
  return CheckShape(input, name, shape);
}

class AugmentImagesKernel : public SamplingKernel {
 public:
  using SamplingKernel::SamplingKernel;

 private:
  absl::Status Run(tf::OpKernelContext* context) const override {
    Problem problem;
    TF_PLUGIN_RETURN_IF_ERROR(ReadProjectedToSize(context, context->input(kFill), &problem));
    const int64_t batch = problem.batch;
    const std::vector<int64_t>& shape = problem.output_shape;
    Augmentation job = {batch,
                        {problem.source, problem.positions, nullptr, antialias()},
                        tf::DataTypeSize(input_type(0)),
                        tf::DataTypeSize(output_type(0))};
    TF_PLUGIN_RETURN_IF_ERROR(ReadOptional(context->input(kFlow), "flow",
                                           {batch, shape[1], shape[2], 2}, &job.warp.flow));
    TF_PLUGIN_RETURN_IF_ERROR(
        ReadOptional(context->input(kCrispEdges), "crisp_edges", {batch}, &job.crisp_edges));
    static_assert(sizeof(Jitter) == 5 * sizeof(float));
    TF_PLUGIN_RETURN_IF_ERROR(
        ReadOptional(context->input(kJitter), "jitter", {batch, 5}, &job.jitter));
    TF_PLUGIN_RETURN_IF_ERROR(ReadRecoloring(context, problem.source, &job.recoloring));

    tf::Tensor* output = nullptr;
    TF_PLUGIN_RETURN_IF_ERROR(AllocateOutput(context, 0, shape, &output));
    if (output->NumElements() == 0) return absl::OkStatus();
    job.warp.output = output->data();
    Augment(job, IntraOpWorkers(context), instruction_set());
    return absl::OkStatus();
  }

  absl::Status ReadRecoloring(tf::OpKernelContext* context, const SourceBatch& source,
                              std::optional<Recoloring>* recoloring) const {
    const tf::Tensor &range = context->input(kValueRange), &table = context->input(kRescaling);
    TF_PLUGIN_RETURN_IF_ERROR(CheckShape(range, "value_range", {2}));
    const bool jitters = IsGiven(context->input(kJitter)), rescales = IsGiven(table);
    if (!jitters && !rescales && input_type(0) == output_type(0)) return absl::OkStatus();

    const absl::StatusOr<ElementType> output = ToElementType(output_type(0));
    if (!output.ok() || !CanRecolor(source.type) || !CanRecolor(*output)) {
      return InvalidArgument("colours change in float32, which cannot take ",
                             DtypeName(input_type(0)), " to ", DtypeName(output_type(0)));
    }
    if (jitters && source.channels != 1 && source.channels != 3) {
      return InvalidArgument("colour jitter needs 1 or 3 channels; got ", source.channels);
    }
    static constexpr float kUnchanged[] = {1, 0};
    const float* factors = kUnchanged;
    const bool one_for_all = !rescales || table.NumElements() == 2 || source.channels == 0;
    const int64_t period = one_for_all ? 1 : source.channels;
    TF_PLUGIN_RETURN_IF_ERROR(ReadOptional(table, "rescaling", {2, period}, &factors));
    *recoloring = Recoloring{source.type,           *output,
                             source.channels,       range.vec<float>()(0),
                             range.vec<float>()(1), Rescaling(factors, factors + period, period)};
    return absl::OkStatus();
  }
};

REGISTER_KERNEL_BUILDER(Name("AugmentImages").Device(tf::DEVICE_CPU), AugmentImagesKernel);

}  // namespace
}  // namespace tf_plugin
