#include <dlfcn.h>

#include <string>

#include "absl/status/status.h"
#include "tensorflow/core/framework/op.h"

namespace tf_plugin {

// Loads a library, and reports the name of each op that it registers. Returns an error message, or
// null. A library cannot be unloaded, so only a process that is about to end may call this; see
// tf_plugin/extend/_trial.py.
extern "C" __attribute__((visibility("default"))) const char* TfPluginListOps(
    const char* path, void (*report)(const char* name)) {
  tensorflow::OpRegistry& registry = *tensorflow::OpRegistry::Global();
  absl::Status status = registry.ProcessRegistrations();
  status.Update(
      registry.SetWatcher([report](const absl::Status& outcome, const tensorflow::OpDef& op) {
        report(op.name().c_str());
        // The caller finds clashes itself, among the ops of its own process.
        return absl::IsAlreadyExists(outcome) ? absl::OkStatus() : outcome;
      }));
  registry.DeferRegistrations();
  if (dlopen(path, RTLD_NOW | RTLD_LOCAL) == nullptr) return dlerror();
  status.Update(registry.ProcessRegistrations());
  static std::string& message = *new std::string;
  message = status.message();
  return status.ok() ? nullptr : message.c_str();
}

}  // namespace tf_plugin
