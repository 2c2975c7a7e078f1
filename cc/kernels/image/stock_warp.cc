// Takes over TensorFlow's ImageProjectiveTransformV3 on the CPU, on request.
#include <atomic>
#include <cmath>
#include <limits>
#include <memory>
#include <mutex>

#include "cc/kernels/image/sampling_kernel.h"
#include "tensorflow/core/framework/kernel_def_builder.h"
#include "tensorflow/core/framework/register_types.h"

namespace tf_plugin {
namespace {

constexpr char kStockOp[] = "ImageProjectiveTransformV3";

// A kernel cannot be unregistered, so ours stays and asks this on each call.
std::atomic<bool> patched{false};

template <class T>
class PatchedKernel : public SamplingKernel {
 public:
  using SamplingKernel::SamplingKernel;

 private:
  absl::Status Run(tf::OpKernelContext* context) const override {
    const tf::Tensor& fill = context->input(3);
    if (fill.dims() != 0)
      return InvalidArgument("fill_value must be a scalar; got shape ", fill.shape().DebugString());
    const float value = fill.scalar<float>()();
    using Limits = std::numeric_limits<T>;
    const long double least = static_cast<double>(Limits::lowest());
    const long double most = Limits::is_integer ? std::ldexp(1.0L, Limits::digits) - 1
                                                : static_cast<double>(Limits::max());
    if (!(value >= least && value <= most) && (Limits::is_integer || std::isfinite(value))) {
      return InvalidArgument("fill_value must be within the range of the images' ",
                             DtypeName(context->input_dtype(0)), "; got ", value);
    }
    tf::Tensor typed(context->input_dtype(0), tf::TensorShape());
    typed.scalar<T>()() = static_cast<T>(value);
    return WarpProjectively(context, typed);
  }
};

template <class T>
class SwitchingKernel : public tf::OpKernel {
 public:
  explicit SwitchingKernel(tf::OpKernelConstruction* context)
      : OpKernel(context), patched_(context) {
    // V2 and V3 are one kernel class, which reads a fill wherever its context has a fourth input.
    tf::NodeDef node = def();
    node.set_op("ImageProjectiveTransformV2");
    node.clear_input();
    for (const char* input : {"images", "transforms", "output_shape"}) node.add_input(input);
    absl::Status status;
    stock_ = tf::CreateOpKernel(context->device_type(), context->device(),
                                context->device()->GetAllocator({}), node,
                                context->graph_def_version(), &status);
    OP_REQUIRES_OK(context, status);
  }

  void Compute(tf::OpKernelContext* context) override {
    (patched ? patched_ : *stock_).Compute(context);
  }

 private:
  PatchedKernel<T> patched_;
  std::unique_ptr<tf::OpKernel> stock_;
};

template <class... Types>
void RegisterSwitchingKernels() {
  (tf::kernel_factory::OpKernelRegistrar(
       tf::KernelDefBuilder(kStockOp)
           .Device(tf::DEVICE_CPU)
           .TypeConstraint<Types>("dtype")
           .Priority(1)
           .Build(),
       kStockOp,
       +[](tf::OpKernelConstruction* context) -> tf::OpKernel* {
         return new SwitchingKernel<Types>(context);
       }),
   ...);
}

}  // namespace
}  // namespace tf_plugin

extern "C" __attribute__((visibility("default"))) void TfPluginPatchStockWarp(bool on) {
  static std::once_flag registered;
  if (on) {
    std::call_once(registered,
                   tf_plugin::RegisterSwitchingKernels<uint8_t, int32_t, int64_t, Eigen::half,
                                                       tensorflow::bfloat16, float, double>);
  }
  tf_plugin::patched = on;
}
