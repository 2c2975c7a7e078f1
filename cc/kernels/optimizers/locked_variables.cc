#include "cc/kernels/optimizers/locked_variables.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "cc/kernels/common/gpu.h"
#include "tensorflow/core/framework/resource_mgr.h"

namespace tf_plugin {

absl::Status LockedVariables::Lock(int count) {
  if (count == 0 || context_->input(0).dtype() != tf::DT_RESOURCE) return absl::OkStatus();
  variables_.resize(count);
  for (int i = 0; i < count; ++i) {
    const tf::Tensor& handle = context_->input(i);
    if (handle.dims() != 0) {
      return InvalidArgument(InputName(i), " must be one variable; got handles of shape ",
                             handle.shape().DebugString());
    }
    const absl::Status found =
        tf::LookupResource(context_, handle.scalar<tf::ResourceHandle>()(), &variables_[i]);
    if (!found.ok()) {
      return absl::FailedPreconditionError(
          absl::StrCat(InputName(i), " is not a live variable: ", found.message()));
    }
  }

  // Address order, as TensorFlow's own ops use, rules out deadlock.
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int a, int b) { return variables_[a]->mu() < variables_[b]->mu(); });
  locks_.reserve(count);
  for (int i = 0; i < count; ++i) {
    tf::Var& variable = *variables_[order[i]];
    if (i > 0 && &variable == variables_[order[i - 1]].get()) {
      return InvalidArgument(InputName(order[i - 1]), " and ", InputName(order[i]),
                             " are the same variable");
    }
    locks_.emplace_back(*variable.mu());
    if (!variable.is_initialized || !variable.tensor()->IsInitialized()) {
      return absl::FailedPreconditionError(InputName(order[i]) + " is not initialised");
    }
  }
  return absl::OkStatus();
}

absl::Status LockedVariables::PrepareToWrite(bool on_gpu) {
  for (const auto& variable : variables_) {
    tf::Tensor& value = *variable->tensor();
    if (value.NumElements() == 0 || value.RefCountIsOne()) continue;
    tf::AllocatorAttributes attributes;
    attributes.set_gpu_compatible(true);
    attributes.set_nic_compatible(true);
    tf::Tensor copy;
    TF_PLUGIN_RETURN_IF_ERROR(
        context_->allocate_temp(value.dtype(), value.shape(), &copy, attributes));
    if (on_gpu) {
      TF_PLUGIN_RETURN_IF_ERROR(OnGpuStream(context_, [&](cuda::Runtime& gpu, cuda::Stream stream) {
        gpu.Copy(stream, copy.data(), value.data(), value.TotalBytes());
      }));
    } else {
      std::memcpy(copy.data(), value.data(), value.TotalBytes());
    }
    value = std::move(copy);
  }
  return absl::OkStatus();
}

std::string LockedVariables::InputName(int input) const {
  const tf::OpKernel& kernel = context_->op_kernel();
  const tf::OpDef* op = nullptr;
  if (tf::OpRegistry::Global()->LookUpOpDef(kernel.type_string(), &op).ok()) {
    for (const auto& argument : op->input_arg()) {
      int begin = 0, end = 0;
      if (kernel.InputRange(argument.name(), &begin, &end).ok() && input < end) {
        return absl::StrCat(argument.name(), "[", input - begin, "]");
      }
    }
  }
  return absl::StrCat("input ", input);
}

}  // namespace tf_plugin
