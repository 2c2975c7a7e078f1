#include <string>
#include <type_traits>
#include <vector>

#include "cc/core/elementwise/evaluate.h"
#include "cc/kernels/common/native_kernel.h"
#include "cc/kernels/elementwise/backends.h"

namespace tf_plugin {
namespace {

template <class T>
class FusedKernel : public NativeKernel {
 public:
  explicit FusedKernel(tf::OpKernelConstruction* context) : NativeKernel(context) {
    std::string text;
    OP_REQUIRES_OK(context, context->GetAttr("region", &text));
    const std::string fault = DecodeRegion(text, region_);
    OP_REQUIRES(context, fault.empty(), InvalidArgument(fault));
    OP_REQUIRES_OK(context, FindBools("inputs", input_types(), region_.inputs, bool_inputs_));
    OP_REQUIRES_OK(context,
                   FindBools("outputs", output_types(), region_.outputs.size(), bool_outputs_));
  }

 private:
  static absl::Status FindBools(std::string_view what, const tf::DataTypeVector& types,
                                size_t count, std::vector<bool>& bools) {
    if (types.size() != count) {
      return InvalidArgument("the region has ", count, " ", what, "; got ", types.size());
    }
    for (const tf::DataType type : types) {
      if (type != tf::DT_BOOL && type != tf::DataTypeToEnum<T>::value) {
        return InvalidArgument(what, " must be of type T or bool; got ", DtypeName(type));
      }
      bools.push_back(type == tf::DT_BOOL);
    }
    return absl::OkStatus();
  }

  absl::Status Run(tf::OpKernelContext* context) const override {
    Plan plan;
    Evaluation evaluation{region_, plan};
    for (const Region::Call& call : region_.calls) {
      const auto function = FindFunction(call, std::is_same_v<T, double>);
      TF_PLUGIN_RETURN_IF_ERROR(function.status());
      evaluation.functions.push_back(*function);
    }
    std::vector<Shape> shapes;
    for (int i = 0; i < context->num_inputs(); ++i) {
      const auto sizes = context->input(i).shape().dim_sizes();
      shapes.emplace_back(sizes.begin(), sizes.end());
      evaluation.inputs.push_back(context->input(i).data());
    }
    std::string fault = MakePlan(region_, shapes, bool_inputs_, bool_outputs_, plan);
    if (!fault.empty()) return InvalidArgument(fault);
    for (int i = 0; i < context->num_outputs(); ++i) {
      tf::Tensor* output;
      TF_PLUGIN_RETURN_IF_ERROR(AllocateOutput(context, i, plan.output_shapes[i], &output));
      evaluation.outputs.push_back(output->data());
    }
    fault = Evaluate<T>(evaluation, IntraOpWorkers(context), instruction_set());
    return fault.empty() ? absl::OkStatus() : absl::InternalError(fault);
  }

  Region region_;
  std::vector<bool> bool_inputs_, bool_outputs_;
};

REGISTER_KERNEL_BUILDER(Name("FusedElementwise").Device(tf::DEVICE_CPU).TypeConstraint<float>("T"),
                        FusedKernel<float>);
REGISTER_KERNEL_BUILDER(Name("FusedElementwise").Device(tf::DEVICE_CPU).TypeConstraint<double>("T"),
                        FusedKernel<double>);

}  // namespace
}  // namespace tf_plugin
