#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "cc/core/elementwise/evaluate.h"
#include "cc/core/elementwise/executable_cache.h"
#include "cc/kernels/common/native_kernel.h"
#include "cc/kernels/elementwise/backends.h"
#include "cc/kernels/elementwise/device_run.h"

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

  absl::Status Run(tf::OpKernelContext* context) const override {
    Arguments arguments;
    for (const Region::Call& call : region_.calls) {
      const auto function = FindFunction(call, std::is_same_v<T, double>);
      TF_PLUGIN_RETURN_IF_ERROR(function.status());
      arguments.functions.push_back(*function);
    }
    for (const auto& function : arguments.functions) {
      if (function->device) return RunOnDevice<T>(context, region_, arguments.functions, *function);
    }
    std::vector<Shape> shapes;
    Signature used = signature_;
    std::vector<Storage>& storage = used.outputs;
    for (int i = 0; i < context->num_inputs(); ++i) {
      const auto sizes = context->input(i).shape().dim_sizes();
      shapes.emplace_back(sizes.begin(), sizes.end());
      arguments.inputs.push_back(context->input(i).data());
    }
    // A backward pass often has gradients that nothing uses, such as that of the labels.
    for (int i = 0; i < context->num_outputs(); ++i) {
      if (!context->output_required(i)) storage[i] = Storage::kUnused;
    }
    std::shared_ptr<const Executable<T>> ready;
    const std::string misfit = cache_.Find(region_, used, shapes, instruction_set(), ready);
    if (!misfit.empty()) return InvalidArgument(misfit);
    const Executable<T>& executable = *ready;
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
  mutable ExecutableCache cache_{kMostKeptShapes};
};

REGISTER_KERNEL_BUILDER(Name("FusedElementwise").Device(tf::DEVICE_CPU).TypeConstraint<float>("T"),
                        FusedKernel<float>);
REGISTER_KERNEL_BUILDER(Name("FusedElementwise").Device(tf::DEVICE_CPU).TypeConstraint<double>("T"),
                        FusedKernel<double>);

}  // namespace
}  // namespace tf_plugin
