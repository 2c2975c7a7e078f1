// Runs a region whose ops all belong to one device, which keeps their values in its own memory.
// tf_plugin/elementwise/_pieces.py cuts such regions out of larger ones.
#ifndef TF_PLUGIN_CC_KERNELS_ELEMENTWISE_DEVICE_RUN_H_
#define TF_PLUGIN_CC_KERNELS_ELEMENTWISE_DEVICE_RUN_H_

#include <memory>
#include <vector>

#include "cc/core/elementwise/foreign.h"
#include "cc/core/elementwise/region.h"
#include "cc/kernels/common/native_kernel.h"

namespace tf_plugin {

// `functions` has one for each of the region's calls, and `owner` is one of the device's. Every
// buffer is released by the time this returns.
template <class T>
absl::Status RunOnDevice(tf::OpKernelContext* context, const Region& region,
                         const std::vector<std::shared_ptr<const ForeignFunction>>& functions,
                         const ForeignFunction& owner);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_KERNELS_ELEMENTWISE_DEVICE_RUN_H_
