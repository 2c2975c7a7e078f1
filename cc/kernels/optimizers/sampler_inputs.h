// Reads and checks what the sampler ops are given.
#ifndef TF_PLUGIN_CC_KERNELS_OPTIMIZERS_SAMPLER_INPUTS_H_
#define TF_PLUGIN_CC_KERNELS_OPTIMIZERS_SAMPLER_INPUTS_H_

#include <vector>

#include "cc/core/optimizers/sampler.h"
#include "cc/kernels/common/native_kernel.h"

namespace tf_plugin {

absl::StatusOr<SamplerStep> ReadStep(tf::OpKernelContext* context, Sampler sampler);

absl::Status CheckVariableIds(std::vector<int64_t> ids);

// Checks that `tensor`, which is name[i], has the dtype and shape that var[i] calls for.
absl::Status CheckCompanion(const char* name, int i, const tf::Tensor& tensor, tf::DataType dtype,
                            const tf::TensorShape& shape);

// Checks the sparse gradient of var[i] and groups its slices.
absl::StatusOr<SparseRows> ReadSparseRows(int i, const tf::Tensor& weights,
                                          const tf::Tensor& gradient, const tf::Tensor& indices);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_KERNELS_OPTIMIZERS_SAMPLER_INPUTS_H_
