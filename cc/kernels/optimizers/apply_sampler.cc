#include <algorithm>
#include <string>
#include <vector>

#include "cc/core/cuda/sampler.h"
#include "cc/core/optimizers/sampler.h"
#include "cc/core/random/noise.h"
#include "cc/kernels/common/gpu.h"
#include "cc/kernels/common/native_kernel.h"
#include "cc/kernels/optimizers/locked_variables.h"
#include "cc/kernels/optimizers/sampler_inputs.h"

namespace tf_plugin {
namespace {

constexpr int64_t kElementsPerUnit = 1152;  // Whole blocks of noise, and whole cache lines.
constexpr double kCyclesPerElement = 6;

// The inputs start with one list each of variables, slots (unless SGLD), gradients and indices
// (if sparse).
class SamplerKernel : public NativeKernel {
 protected:
  SamplerKernel(tf::OpKernelConstruction* context, Sampler sampler, bool sparse)
      : NativeKernel(context), sampler_(sampler), sparse_(sparse) {
    OP_REQUIRES_OK(context, ReadAttributes(context));
  }

 private:
  absl::Status ReadAttributes(tf::OpKernelConstruction* context) {
    int count = 0;
    tf::DataTypeVector dtypes;
    TF_PLUGIN_RETURN_IF_ERROR(context->GetAttr("N", &count));
    TF_PLUGIN_RETURN_IF_ERROR(context->GetAttr("T", &dtypes));
    TF_PLUGIN_RETURN_IF_ERROR(context->GetAttr("variable_ids", &ids_));
    if (sparse_) TF_PLUGIN_RETURN_IF_ERROR(context->GetAttr("lazy", &lazy_));
    if (static_cast<int>(dtypes.size()) != count || static_cast<int>(ids_.size()) != count) {
      return InvalidArgument("grad and variable_ids must have one entry for each of the ", count,
                             " variables; got ", dtypes.size(), " and ", ids_.size());
    }
    for (const tf::DataType dtype : dtypes) {
      const absl::StatusOr<ElementType> type = ToElementType(dtype);
      TF_PLUGIN_RETURN_IF_ERROR(type.status());
      types_.push_back(*type);
    }
    return CheckVariableIds(ids_);
  }

  absl::Status Run(tf::OpKernelContext* context) const override {
    const int count = ids_.size();
    const bool has_slot = sampler_ != Sampler::kSgld;
    const int handles = has_slot ? 2 * count : count;
    const absl::StatusOr<SamplerStep> step = ReadStep(context, sampler_);
    TF_PLUGIN_RETURN_IF_ERROR(step.status());
    LockedVariables state(context);
    TF_PLUGIN_RETURN_IF_ERROR(state.Lock(handles));

    std::vector<SparseRows> rows(sparse_ ? count : 0);
    for (int i = 0; i < count; ++i) {
      const tf::Tensor &weights = state[i], &gradient = context->input(handles + i);
      if (sparse_) {
        auto grouped = ReadSparseRows(i, weights, gradient, context->input(handles + count + i));
        TF_PLUGIN_RETURN_IF_ERROR(grouped.status());
        rows[i] = *std::move(grouped);
      } else {
        TF_PLUGIN_RETURN_IF_ERROR(
            CheckCompanion("grad", i, gradient, weights.dtype(), weights.shape()));
      }
      if (has_slot) {
        TF_PLUGIN_RETURN_IF_ERROR(CheckCompanion(
            sampler_ == Sampler::kPsgld ? "mean_square" : "velocity", i, state[count + i],
            weights.dtype() == tf::DT_DOUBLE ? tf::DT_DOUBLE : tf::DT_FLOAT, weights.shape()));
      }
      if (weights.NumElements() > kMaxNoiseElements) {
        return InvalidArgument("var[", i, "] has more than ", kMaxNoiseElements, " elements");
      }
    }
    TF_PLUGIN_RETURN_IF_ERROR(state.PrepareToWrite(on_gpu()));

    std::vector<SamplerVariable> variables(count);
    std::vector<int64_t> sizes(count);
    for (int i = 0; i < count; ++i) {
      void* slot = has_slot ? state[count + i].data() : nullptr;
      variables[i] = {types_[i], state[i].data(), slot, context->input(handles + i).data(),
                      ids_[i]};
      variables[i].rows = sparse_ ? &rows[i] : nullptr;
      variables[i].lazy = lazy_;
      sizes[i] = lazy_ ? rows[i].rows.size() * rows[i].row_size : state[i].NumElements();
    }
    if (on_gpu()) {
      return OnGpuStream(context, [&](cuda::Runtime& gpu, cuda::Stream stream) {
        cuda::ApplySampler(gpu, stream, *step, variables, sizes);
      });
    }
    Update(context, *step, variables, sizes);
    return absl::OkStatus();
  }

  // The variables lie end to end on one line of units, so large and small share threads alike.
  static void Update(tf::OpKernelContext* context, const SamplerStep& step,
                     const std::vector<SamplerVariable>& variables,
                     const std::vector<int64_t>& sizes) {
    std::vector<int64_t> first_unit = {0};
    for (const int64_t size : sizes) {
      first_unit.push_back(first_unit.back() + (size + kElementsPerUnit - 1) / kElementsPerUnit);
    }
    const auto update_units = [&](int64_t begin, int64_t end) {
      size_t i =
          std::upper_bound(first_unit.begin(), first_unit.end(), begin) - first_unit.begin() - 1;
      for (; i < variables.size() && first_unit[i] < end; ++i) {
        ApplySampler(
            step, variables[i], std::max<int64_t>(begin - first_unit[i], 0) * kElementsPerUnit,
            std::min((end - first_unit[i]) * kElementsPerUnit, sizes[i]), instruction_set());
      }
    };
    ParallelFor(context, first_unit.back(), kElementsPerUnit * kCyclesPerElement, update_units);
  }

  const Sampler sampler_;
  const bool sparse_;
  bool lazy_ = false;
  std::vector<int64_t> ids_;
  std::vector<ElementType> types_;
};

template <Sampler kSampler, bool kSparse>
struct KernelOf : SamplerKernel {
  explicit KernelOf(tf::OpKernelConstruction* context)
      : SamplerKernel(context, kSampler, kSparse) {}
};

#define REGISTER_SAMPLER(name, sampler)                                                         \
  REGISTER_KERNEL_BUILDER(Name("Apply" name).Device(tf::DEVICE_CPU), KernelOf<sampler, false>); \
  REGISTER_KERNEL_BUILDER(Name("SparseApply" name).Device(tf::DEVICE_CPU), KernelOf<sampler, true>)

REGISTER_SAMPLER("SGLD", Sampler::kSgld);
REGISTER_SAMPLER("PSGLD", Sampler::kPsgld);
REGISTER_SAMPLER("SGHMC", Sampler::kSghmc);

// The settings stay on the host, where they are checked before any variable changes.
template <Sampler kSampler>
bool OfferDenseStep(const char* op, std::vector<std::string> host_inputs) {
  host_inputs.insert(host_inputs.end(), {"var", "learning_rate", "temperature", "data_size",
                                         "prior_stddev", "seed", "step"});
  return OfferGpuKernel<KernelOf<kSampler, false>>(op, host_inputs);
}

[[maybe_unused]] const bool kSamplersOffered[] = {
    OfferDenseStep<Sampler::kSgld>("ApplySGLD", {}),
    OfferDenseStep<Sampler::kPsgld>("ApplyPSGLD",
                                    {"mean_square", "rho", "epsilon", "freeze_after"}),
    OfferDenseStep<Sampler::kSghmc>("ApplySGHMC", {"velocity", "momentum"}),
};

}  // namespace
}  // namespace tf_plugin
