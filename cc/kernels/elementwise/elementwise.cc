#include <algorithm>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <type_traits>
#include <vector>

#include "cc/core/elementwise/evaluate.h"
#include "cc/kernels/common/native_kernel.h"
#include "cc/kernels/elementwise/backends.h"

namespace tf_plugin {

// Python calls this with its compiler, and at exit with nulls.
extern "C" __attribute__((visibility("default"))) void TfPluginSetCompiler(
    void (*compile)(const char*, RowKernel*), void (*release)(RowKernel)) {
  CodeCache::Shared().SetCompiler({compile, release});
}

// For timing a first call.
extern "C" __attribute__((visibility("default"))) void TfPluginClearCodeCache() {
  CodeCache::Shared().Clear();
}

namespace {

constexpr size_t kMostKeptShapes = 16;

template <class T>
class FusedKernel : public NativeKernel {
 public:
  explicit FusedKernel(tf::OpKernelConstruction* context) : NativeKernel(context) {
    std::string text;
    OP_REQUIRES_OK(context, context->GetAttr("region", &text));
    const std::string fault = DecodeRegion(text, region_);
    OP_REQUIRES(context, fault.empty(), InvalidArgument(fault));
    OP_REQUIRES_OK(context,
                   FindStorage("inputs", input_types(), region_.inputs, signature_.inputs));
    OP_REQUIRES_OK(context, FindStorage("outputs", output_types(), region_.outputs.size(),
                                        signature_.outputs));
  }

 private:
  using Ready = std::shared_ptr<const Executable<T>>;
  using Use = std::pair<std::vector<Shape>, std::vector<Storage>>;  // Of inputs, and of outputs.

  static absl::Status FindStorage(std::string_view what, const tf::DataTypeVector& types,
                                  size_t count, std::vector<Storage>& storage) {
    if (types.size() != count) {
      return InvalidArgument("the region has ", count, " ", what, "; got ", types.size());
    }
    for (const tf::DataType type : types) {
      if (type == tf::DT_BOOL || type == tf::DataTypeToEnum<T>::value) {
        storage.push_back(type == tf::DT_BOOL ? Storage::kBool : Storage::kWide);
      } else if (std::is_same_v<T, float> && (type == tf::DT_HALF || type == tf::DT_BFLOAT16)) {
        storage.push_back(type == tf::DT_HALF ? Storage::kFloat16 : Storage::kBfloat16);
      } else {
        return InvalidArgument(what,
                               " must be of type T or bool, or have 16 bits if T is float32; got ",
                               DtypeName(type));
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Ready> ExecutableFor(const Use& use) const {
    std::unique_lock<std::mutex> lock(mutex_);
    const auto kept = std::find_if(kept_.begin(), kept_.end(),
                                   [&](const auto& entry) { return entry.first == use; });
    if (kept != kept_.end()) {
      kept_.splice(kept_.begin(), kept_, kept);
      return kept->second;
    }
    lock.unlock();
    const auto made = std::make_shared<Executable<T>>();
    const std::string fault = made->Prepare(region_, {signature_.inputs, use.second}, use.first,
                                            instruction_set(), &CodeCache::Shared());
    if (!fault.empty()) return InvalidArgument(fault);
    lock.lock();
    if (!made->awaits_code) kept_.emplace_front(use, made);
    if (kept_.size() > kMostKeptShapes) kept_.pop_back();
    return Ready(made);
  }

  absl::Status Run(tf::OpKernelContext* context) const override {
    Arguments arguments;
    for (const Region::Call& call : region_.calls) {
      const auto function = FindFunction(call, std::is_same_v<T, double>);
      TF_PLUGIN_RETURN_IF_ERROR(function.status());
      arguments.functions.push_back(*function);
    }
    Use use{{}, signature_.outputs};
    auto& [shapes, storage] = use;
    for (int i = 0; i < context->num_inputs(); ++i) {
      const auto sizes = context->input(i).shape().dim_sizes();
      shapes.emplace_back(sizes.begin(), sizes.end());
      arguments.inputs.push_back(context->input(i).data());
    }
    // A backward pass often has gradients that nothing uses, such as that of the labels.
    for (int i = 0; i < context->num_outputs(); ++i) {
      if (!context->output_required(i)) storage[i] = Storage::kUnused;
    }
    const absl::StatusOr<Ready> ready = ExecutableFor(use);
    TF_PLUGIN_RETURN_IF_ERROR(ready.status());
    const Executable<T>& executable = **ready;
    arguments.outputs.resize(context->num_outputs());
    for (int i = 0; i < context->num_outputs(); ++i) {
      if (storage[i] == Storage::kUnused) continue;
      const Shape& shape = executable.plan.output_shapes[i];
      const int input = executable.overwritable_inputs[i];
      tf::Tensor* output;
      if (input < 0 ||
          !context->forward_input_to_output_with_shape(input, i, tf::TensorShape(shape), &output)) {
        TF_PLUGIN_RETURN_IF_ERROR(AllocateOutput(context, i, shape, &output));
      }
      arguments.outputs[i] = output->data();
    }
    const std::string fault = Evaluate(executable, arguments, IntraOpWorkers(context));
    return fault.empty() ? absl::OkStatus() : absl::InternalError(fault);
  }

  Region region_;
  Signature signature_;
  mutable std::mutex mutex_;
  mutable std::list<std::pair<Use, Ready>> kept_;  // The one used last comes first.
};

REGISTER_KERNEL_BUILDER(Name("FusedElementwise").Device(tf::DEVICE_CPU).TypeConstraint<float>("T"),
                        FusedKernel<float>);
REGISTER_KERNEL_BUILDER(Name("FusedElementwise").Device(tf::DEVICE_CPU).TypeConstraint<double>("T"),
                        FusedKernel<double>);

}  // namespace
}  // namespace tf_plugin
