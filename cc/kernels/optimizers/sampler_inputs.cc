#include "cc/kernels/optimizers/sampler_inputs.h"

#include <algorithm>
#include <cmath>

#include "cc/core/random/noise.h"

namespace tf_plugin {
namespace {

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

}  // namespace

absl::StatusOr<SamplerStep> ReadStep(tf::OpKernelContext* context, Sampler sampler) {
  const auto not_negative = [](double x) { return std::isfinite(x) && x >= 0; };
  const auto positive = [](double x) { return std::isfinite(x) && x > 0; };
  absl::Status status;
  const auto read = [&](const char* name, const char* requirement, auto valid, auto& value) {
    status.Update(ReadScalar(context, name, requirement, valid, &value));
  };
  SamplerStep step = {};
  step.sampler = sampler;
  read("learning_rate", "finite and not negative", not_negative, step.learning_rate);
  read("temperature", "finite and not negative", not_negative, step.temperature);
  read("data_size", "finite and positive", positive, step.data_size);
  read("prior_stddev", "positive", [](double x) { return x > 0; }, step.prior_stddev);
  read("seed", "an integer", [](int64_t) { return true; }, step.seed);
  read("step", "at least 0", [](int64_t x) { return x >= 0; }, step.step);
  if (sampler == Sampler::kPsgld) {
    read("rho", "from 0 to 1", [](double x) { return x >= 0 && x <= 1; }, step.rho);
    read("epsilon", "finite and positive", positive, step.epsilon);
    read("freeze_after", "other than 0", [](int64_t x) { return x != 0; }, step.freeze_after);
  } else if (sampler == Sampler::kSghmc) {
    const auto fraction = [](double x) { return x >= 0 && x < 1; };
    read("momentum", "at least 0 and less than 1", fraction, step.momentum);
  }
  if (!status.ok()) return status;
  return step;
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

absl::Status CheckCompanion(const char* name, int i, const tf::Tensor& tensor, tf::DataType dtype,
                            const tf::TensorShape& shape) {
  if (tensor.dtype() == dtype && tensor.shape() == shape) return absl::OkStatus();
  return InvalidArgument(name, "[", i, "] must be ", DtypeName(dtype), " of shape ",
                         shape.DebugString(), " to go with var[", i, "]; got ",
                         DtypeName(tensor.dtype()), " of shape ", tensor.shape().DebugString());
}

absl::StatusOr<SparseRows> ReadSparseRows(int i, const tf::Tensor& weights,
                                          const tf::Tensor& gradient, const tf::Tensor& indices) {
  if (weights.dims() == 0) return InvalidArgument("var[", i, "] must have rows; it is a scalar");
  if (indices.dims() != 1) {
    return InvalidArgument("indices[", i, "] must be a vector; got shape ",
                           indices.shape().DebugString());
  }
  const int64_t count = indices.NumElements(), row_count = weights.dim_size(0);
  std::vector<int64_t> rows(count);
  for (int64_t k = 0; k < count; ++k) {
    rows[k] =
        indices.dtype() == tf::DT_INT32 ? indices.vec<int32_t>()(k) : indices.vec<int64_t>()(k);
    if (rows[k] < 0 || rows[k] >= row_count) {
      return InvalidArgument("indices[", i, "][", k, "] must be one of the ", row_count,
                             " rows of var[", i, "]; got ", rows[k]);
    }
  }
  tf::TensorShape shape = weights.shape();
  TF_PLUGIN_RETURN_IF_ERROR(shape.SetDimWithStatus(0, count));
  TF_PLUGIN_RETURN_IF_ERROR(CheckCompanion("grad", i, gradient, weights.dtype(), shape));
  return GroupByRow(rows, row_count == 0 ? 0 : weights.NumElements() / row_count);
}

}  // namespace tf_plugin
