// Holds any number of resource variables for one update.
#ifndef TF_PLUGIN_CC_KERNELS_OPTIMIZERS_LOCKED_VARIABLES_H_
#define TF_PLUGIN_CC_KERNELS_OPTIMIZERS_LOCKED_VARIABLES_H_

#include <string>
#include <vector>

#include "cc/kernels/common/native_kernel.h"
#include "tensorflow/core/framework/resource_var.h"

namespace tf_plugin {

// TensorFlow's training_op_helpers.h takes quadratic time in the number of variables, and aborts
// the process on a wrong dtype or an empty handle tensor.
class LockedVariables {
 public:
  explicit LockedVariables(tf::OpKernelContext* context) : context_(context) {}

  // Locks the op's first `count` inputs, which must be distinct, initialised variables. Under XLA
  // the inputs are the values themselves, which XLA has locked and lets the op write.
  absl::Status Lock(int count);

  const tf::Tensor& operator[](int input) const {
    return variables_.empty() ? context_->input(input) : *variables_[input]->tensor();
  }

  // Gives each variable a buffer of its own, so that tensors read earlier keep their values.
  // Call it once the dtypes are known to be plain numbers.
  absl::Status PrepareToWrite(bool on_gpu);

  // Such as "var[2]".
  std::string InputName(int input) const;

 private:
  tf::OpKernelContext* context_;
  std::vector<tf::core::RefCountPtr<tf::Var>> variables_;
  std::vector<tf::mutex_lock> locks_;  // Last, so released before the variables that own them.
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_KERNELS_OPTIMIZERS_LOCKED_VARIABLES_H_
