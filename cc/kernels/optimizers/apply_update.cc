#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "cc/core/optimizers/update.h"
#include "cc/kernels/common/native_kernel.h"
#include "cc/kernels/optimizers/locked_variables.h"

namespace tf_plugin {
namespace {

// Beyond one for each run, since the shapes of a lazy job change from step to step.
constexpr size_t kSpareExecutables = 16;

absl::Status Describe(const tf::Tensor& tensor, std::vector<UpdateTensor>& list) {
  if (tensor.dtype() == tf::DT_UINT8) return InvalidArgument("unsupported dtype uint8");
  const absl::StatusOr<ElementType> type =
      tensor.dtype() == tf::DT_BOOL ? kTruthType : ToElementType(tensor.dtype());
  TF_PLUGIN_RETURN_IF_ERROR(type.status());
  const auto sizes = tensor.shape().dim_sizes();
  list.push_back({tensor.data(), {sizes.begin(), sizes.end()}, *type});
  return absl::OkStatus();
}

class UpdateKernel : public NativeKernel {
 public:
  explicit UpdateKernel(tf::OpKernelConstruction* context) : NativeKernel(context) {
    std::string regions, jobs;
    OP_REQUIRES_OK(context, context->GetAttr("N", &variables_));
    OP_REQUIRES_OK(context, context->GetAttr("regions", &regions));
    OP_REQUIRES_OK(context, context->GetAttr("jobs", &jobs));
    OP_REQUIRES_OK(context, context->GetAttr("totals", &totals_));
    inputs_ = context->num_inputs() - variables_ - 2;
    const std::string fault =
        DecodeUpdate(regions, jobs, variables_, inputs_, std::max(totals_, 1), jobs_);
    OP_REQUIRES(context, fault.empty(), InvalidArgument(fault));
    size_t runs = 0;
    for (const UpdateJob& job : jobs_.jobs) runs += job.runs.size();
    cache_.emplace(runs + kSpareExecutables);
  }

 private:
  absl::Status Run(tf::OpKernelContext* context) const override {
    const tf::Tensor &seed = context->input(variables_ + inputs_),
                     &step = context->input(variables_ + inputs_ + 1);
    TF_PLUGIN_RETURN_IF_ERROR(CheckShape(seed, "seed", {}));
    TF_PLUGIN_RETURN_IF_ERROR(CheckShape(step, "step", {}));
    UpdateArguments arguments;
    arguments.seed = seed.scalar<int64_t>()();
    arguments.step = step.scalar<int64_t>()();
    for (int i = 0; i < inputs_; ++i) {
      TF_PLUGIN_RETURN_IF_ERROR(Describe(context->input(variables_ + i), arguments.inputs));
    }
    LockedVariables state(context);
    TF_PLUGIN_RETURN_IF_ERROR(state.Lock(variables_));
    for (int i = 0; i < variables_; ++i) {
      TF_PLUGIN_RETURN_IF_ERROR(Describe(state[i], arguments.variables));
    }
    TF_PLUGIN_RETURN_IF_ERROR(state.PrepareToWrite(on_gpu()));
    for (int i = 0; i < variables_; ++i) arguments.variables[i].data = state[i].data();
    tf::Tensor* total;
    TF_PLUGIN_RETURN_IF_ERROR(totals_ > 0 ? AllocateOutput(context, 0, {totals_}, &total)
                                          : AllocateOutput(context, 0, {}, &total));
    const std::string fault = ApplyUpdate(jobs_, arguments, instruction_set(), *cache_,
                                          IntraOpWorkers(context), total->flat<double>().data());
    return fault.empty() ? absl::OkStatus() : InvalidArgument(fault);
  }

  int variables_ = 0, inputs_ = 0, totals_ = 0;
  UpdateJobs jobs_;
  mutable std::optional<ExecutableCache> cache_;
};

REGISTER_KERNEL_BUILDER(Name("ApplyFusedUpdate").Device(tf::DEVICE_CPU), UpdateKernel);

}  // namespace
}  // namespace tf_plugin
