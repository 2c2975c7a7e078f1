// Calls an element-wise C function on a kernel's first `inputs` inputs, a tile at a time.
#ifndef TF_PLUGIN_CC_KERNELS_EXTEND_ELEMENTS_H_
#define TF_PLUGIN_CC_KERNELS_EXTEND_ELEMENTS_H_

#include <string_view>

#include "cc/core/elementwise/foreign.h"
#include "cc/kernels/common/native_kernel.h"

namespace tf_plugin {

// Makes the outputs, in the shape that the inputs broadcast to. The first may take an input's
// memory.
absl::Status BroadcastOutputs(tf::OpKernelContext* context, std::string_view op_name, int inputs);

// The outputs are the function's last operands.
template <class T>
absl::Status CallOnElements(tf::OpKernelContext* context, const ForeignFunction& function,
                            int inputs);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_KERNELS_EXTEND_ELEMENTS_H_
