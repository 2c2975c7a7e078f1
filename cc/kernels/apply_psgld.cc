#include <algorithm>
#include <cmath>
#include <vector>

#include "cc/core/optimizers/psgld.h"
#include "cc/core/simd/noise.h"
#include "cc/kernels/locked_variables.h"
#include "cc/kernels/native_kernel.h"

namespace tf_plugin {
namespace {

constexpr int64_t kElementsPerUnit = 1024;
constexpr double kCyclesPerElement = 6;

// Reads a scalar input that must satisfy `valid`, which `requirement` puts into words.
template <class T, class Predicate>
absl::Status ReadScalar(tf::OpKernelContext* context, const char* name, const char* requirement,
                        Predicate valid, T* value) {
  const tf::Tensor* tensor = nullptr;
  TF_PLUGIN_RETURN_IF_ERROR(context->input(name, &tensor));
  if (tensor->dims() != 0) {
    return InvalidArgument(name, " must be a scalar; got shape ", tensor->shape().DebugString());
  }
  *value = tensor->scalar<T>()();
  if (!valid(*value)) return InvalidArgument(name, " must be ", requirement, "; got ", *value);
  return absl::OkStatus();
}

absl::Status ReadStep(tf::OpKernelContext* context, PsgldStep* step) {
  const auto not_negative = [](double x) { return std::isfinite(x) && x >= 0; };
  const auto positive = [](double x) { return std::isfinite(x) && x > 0; };
  absl::Status status;
  const auto read = [&](const char* name, const char* requirement, auto valid, auto* value) {
    status.Update(ReadScalar(context, name, requirement, valid, value));
  };
  read("learning_rate", "finite and not negative", not_negative, &step->learning_rate);
  read("temperature", "finite and not negative", not_negative, &step->temperature);
  read("data_size", "finite and positive", positive, &step->data_size);
  read("prior_stddev", "positive", [](double x) { return x > 0; }, &step->prior_stddev);
  read("rho", "from 0 to 1", [](double x) { return x >= 0 && x <= 1; }, &step->rho);
  read("epsilon", "finite and positive", positive, &step->epsilon);
  read("freeze_after", "other than 0", [](int64_t x) { return x != 0; }, &step->freeze_after);
  read("seed", "an integer", [](int64_t) { return true; }, &step->seed);
  read("step", "0 or more", [](int64_t x) { return x >= 0; }, &step->step);
  return status;
}

absl::Status CheckVariableIds(std::vector<int64_t> ids) {
  std::sort(ids.begin(), ids.end());
  if (ids.front() < 0 || ids.back() >= kMaxNoiseVariables) {
    return InvalidArgument("variable_ids must be from 0 to ", kMaxNoiseVariables - 1, "; got ",
                           ids.front() < 0 ? ids.front() : ids.back());
  }
  if (const auto repeat = std::adjacent_find(ids.begin(), ids.end()); repeat != ids.end()) {
    return InvalidArgument("variable_ids must differ, or variables would share their noise; ",
                           *repeat, " is repeated");
  }
  return absl::OkStatus();
}

absl::Status CheckOperands(int i, const tf::Tensor& weights, const tf::Tensor& mean_square,
                           const tf::Tensor& gradient) {
  const auto check = [&](const char* name, const tf::Tensor& tensor, tf::DataType dtype) {
    if (tensor.dtype() == dtype && tensor.shape() == weights.shape()) return absl::OkStatus();
    return InvalidArgument(name, "[", i, "] must be ", tf::DataTypeString(dtype), " of shape ",
                           weights.shape().DebugString(), " to go with var[", i, "]; got ",
                           tf::DataTypeString(tensor.dtype()), " of shape ",
                           tensor.shape().DebugString());
  };
  TF_PLUGIN_RETURN_IF_ERROR(check("grad", gradient, weights.dtype()));
  TF_PLUGIN_RETURN_IF_ERROR(check("mean_square", mean_square,
                                  weights.dtype() == tf::DT_DOUBLE ? tf::DT_DOUBLE : tf::DT_FLOAT));
  if (weights.NumElements() > kMaxNoiseElements) {
    return InvalidArgument("var[", i, "] has more than ", kMaxNoiseElements, " elements");
  }
  return absl::OkStatus();
}

class ApplyPsgldKernel : public NativeKernel {
 public:
  explicit ApplyPsgldKernel(tf::OpKernelConstruction* context) : NativeKernel(context) {
    OP_REQUIRES_OK(context, ReadAttributes(context));
  }

 private:
  absl::Status ReadAttributes(tf::OpKernelConstruction* context) {
    int count = 0;
    tf::DataTypeVector dtypes;
    TF_PLUGIN_RETURN_IF_ERROR(context->GetAttr("N", &count));
    TF_PLUGIN_RETURN_IF_ERROR(context->GetAttr("T", &dtypes));
    TF_PLUGIN_RETURN_IF_ERROR(context->GetAttr("variable_ids", &ids_));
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
    const auto gradient = [&](int i) -> const tf::Tensor& { return context->input(2 * count + i); };
    PsgldStep step;
    TF_PLUGIN_RETURN_IF_ERROR(ReadStep(context, &step));
    LockedVariables state(context);
    TF_PLUGIN_RETURN_IF_ERROR(state.Lock(2 * count));
    for (int i = 0; i < count; ++i) {
      TF_PLUGIN_RETURN_IF_ERROR(CheckOperands(i, state[i], state[count + i], gradient(i)));
    }
    TF_PLUGIN_RETURN_IF_ERROR(state.PrepareToWrite());

    // The variables lie end to end on one line of units, so large and small share threads alike.
    std::vector<int64_t> first_unit(count + 1, 0);
    for (int i = 0; i < count; ++i) {
      const int64_t units = (state[i].NumElements() + kElementsPerUnit - 1) / kElementsPerUnit;
      first_unit[i + 1] = first_unit[i] + units;
    }
    ParallelFor(context, first_unit.back(), kElementsPerUnit * kCyclesPerElement,
                [&](int64_t begin, int64_t end) {
                  int i = std::upper_bound(first_unit.begin(), first_unit.end(), begin) -
                          first_unit.begin() - 1;
                  for (; i < count && first_unit[i] < end; ++i) {
                    const PsgldVariable variable = {types_[i], state[i].data(), gradient(i).data(),
                                                    state[count + i].data(), ids_[i]};
                    ApplyPsgld(
                        step, variable,
                        std::max<int64_t>(begin - first_unit[i], 0) * kElementsPerUnit,
                        std::min((end - first_unit[i]) * kElementsPerUnit, state[i].NumElements()),
                        instruction_set());
                  }
                });
    return absl::OkStatus();
  }

  std::vector<int64_t> ids_;
  std::vector<ElementType> types_;
};

REGISTER_KERNEL_BUILDER(Name("ApplyPSGLD").Device(tf::DEVICE_CPU), ApplyPsgldKernel);

}  // namespace
}  // namespace tf_plugin
