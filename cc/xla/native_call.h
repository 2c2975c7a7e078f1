// Compiles an op to a custom call of its CPU kernel, which hosted_kernel.h then runs.
#ifndef TF_PLUGIN_CC_XLA_NATIVE_CALL_H_
#define TF_PLUGIN_CC_XLA_NATIVE_CALL_H_

#include "cc/xla/inputs.h"

namespace tf_plugin {

absl::Status CallNativeKernel(tf::XlaOpKernelContext* context);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_XLA_NATIVE_CALL_H_
