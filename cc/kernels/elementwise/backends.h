// The backends that this process has loaded. A graph names them, and never says where they are.
#ifndef TF_PLUGIN_CC_KERNELS_ELEMENTWISE_BACKENDS_H_
#define TF_PLUGIN_CC_KERNELS_ELEMENTWISE_BACKENDS_H_

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "cc/core/elementwise/foreign.h"
#include "cc/core/elementwise/region.h"

namespace tf_plugin {

// Gives nothing if there is no such backend, and null if it has no such function.
std::optional<std::shared_ptr<const ForeignFunction>> FindRegistered(const std::string& backend,
                                                                     const std::string& key,
                                                                     bool is_double);

absl::StatusOr<std::shared_ptr<const ForeignFunction>> FindFunction(const Region::Call& call,
                                                                    bool is_double);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_KERNELS_ELEMENTWISE_BACKENDS_H_
