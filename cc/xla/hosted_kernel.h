// Runs an op's CPU kernel from compiled XLA code, on XLA's buffers and threads.
#ifndef TF_PLUGIN_CC_XLA_HOSTED_KERNEL_H_
#define TF_PLUGIN_CC_XLA_HOSTED_KERNEL_H_

#include <string>

#include "tensorflow/core/framework/node_def.pb.h"

namespace tf_plugin {

// The target of a typed-FFI custom call. Its operands are the op's inputs, with a variable's value
// for each handle. Its results are the op's outputs, then each variable's new value. Its attribute
// "node" is what Describe gives. Variables come first among the inputs, and the kernel is
// handed their values to update in place.
const char* HostedKernelTarget();

std::string Describe(const tensorflow::NodeDef& node);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_XLA_HOSTED_KERNEL_H_
