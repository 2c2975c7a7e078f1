#include "cc/kernels/elementwise/backends.h"

#include <array>
#include <map>
#include <mutex>
#include <string>

#include "absl/strings/str_cat.h"

namespace tf_plugin {
namespace {

struct Registry {
  // Functions are keyed by whether they are for float64, and then by their pattern.
  using Functions = std::array<std::map<std::string, std::shared_ptr<const ForeignFunction>>, 2>;
  std::mutex mutex;
  std::map<std::string, Functions> backends;
  // There is one lock for each library, because two backends may bind the same library.
  std::map<const void*, std::shared_ptr<std::mutex>> locks;
};

Registry& TheRegistry() {
  static Registry* const registry = new Registry;
  return *registry;
}

}  // namespace

std::optional<std::shared_ptr<const ForeignFunction>> FindRegistered(const std::string& backend,
                                                                     const std::string& key,
                                                                     bool is_double) {
  Registry& registry = TheRegistry();
  const std::lock_guard<std::mutex> lock(registry.mutex);
  const auto functions = registry.backends.find(backend);
  if (functions == registry.backends.end()) return std::nullopt;
  const auto function = functions->second[is_double].find(key);
  return function == functions->second[is_double].end() ? nullptr : function->second;
}

absl::StatusOr<std::shared_ptr<const ForeignFunction>> FindFunction(const Region::Call& call,
                                                                    bool is_double) {
  const auto function = FindRegistered(call.backend, call.pattern, is_double);
  if (!function.has_value()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "This model needs the element-wise backend '", call.backend,
        "', which is not loaded. First make it with Backend.load or Backend.from_symbols. Only "
        "Python can do that, so for a server without it, export the model with no backends"));
  }
  if (*function == nullptr || (*function)->arity != call.arity) {
    return absl::FailedPreconditionError(
        absl::StrCat("The backend '", call.backend, "' has no ", is_double ? "float64" : "float32",
                     " function for ", call.pattern, " with ", call.arity, " operands"));
  }
  return *function;
}

// tf_plugin/_native/c_calls/registry.py mirrors this structure, and fills it with valid contents.
// So does tf_plugin/extend/saved_op.c, which ends up in users' files. A new layout of this or of
// ForeignArgument therefore needs a function with a new name.
struct FunctionRecord {
  const char *pattern, *symbol;
  void* address;
  int64_t is_double, indirect, returns_status, returns_message, arity, argument_count;
  const ForeignArgument* arguments;
};

// Replaces any backend of that name. `library` is null if the backend is thread-safe.
extern "C" __attribute__((visibility("default"))) void TfPluginRegisterBackend(
    const char* name, const ForeignLimits* limits, const void* library,
    const FunctionRecord* records, int64_t count, const ForeignDevice* device) {
  Registry& registry = TheRegistry();
  const std::lock_guard<std::mutex> lock(registry.mutex);
  std::shared_ptr<std::mutex>& library_lock = registry.locks[library];
  if (library != nullptr && !library_lock) library_lock = std::make_shared<std::mutex>();
  Registry::Functions& functions = registry.backends[name] = {};
  for (const FunctionRecord* r = records; r < records + count; ++r) {
    functions[r->is_double != 0][r->pattern] = std::make_shared<ForeignFunction>(
        ForeignFunction{name,
                        r->symbol,
                        r->address,
                        r->indirect != 0,
                        r->returns_status != 0,
                        static_cast<size_t>(r->arity),
                        {r->arguments, r->arguments + r->argument_count},
                        *limits,
                        library_lock,
                        r->returns_message != 0,
                        device});
  }
}

}  // namespace tf_plugin
