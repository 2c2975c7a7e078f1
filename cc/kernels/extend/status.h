// Turns the failure of a user's C function into TensorFlow's error.
#ifndef TF_PLUGIN_CC_KERNELS_EXTEND_STATUS_H_
#define TF_PLUGIN_CC_KERNELS_EXTEND_STATUS_H_

#include <exception>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "cc/core/elementwise/foreign.h"

namespace tf_plugin {

// `call()` returns how the function failed, or else "".
template <class Call>
absl::Status Checked(const ForeignFunction& function, const Call& call) {
  std::string fault;
  try {
    fault = call();
    if (fault.empty()) return absl::OkStatus();
  } catch (const std::exception& error) {
    fault = absl::StrCat("threw an exception: ", error.what());
  }
  return absl::InternalError(
      absl::StrCat(function.symbol, " of the op '", function.backend, "' ", fault));
}

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_KERNELS_EXTEND_STATUS_H_
