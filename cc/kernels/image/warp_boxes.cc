#include <algorithm>
#include <string>

#include "cc/core/image/boxes.h"
#include "cc/kernels/common/native_kernel.h"

namespace tf_plugin {
namespace {

template <class T>
class WarpBoxesKernel : public NativeKernel {
 public:
  explicit WarpBoxesKernel(tf::OpKernelConstruction* context) : NativeKernel(context) {
    std::string format;
    OP_REQUIRES_OK(context, context->GetAttr("box_format", &format));
    OP_REQUIRES_OK(context, context->GetAttr("erase", &erase_));
    format_ = BoxFormat::Named(format);
  }

 private:
  absl::Status Run(tf::OpKernelContext* context) const override {
    const tf::Tensor &boxes = context->input(0), &transforms = context->input(1);
    const tf::Tensor &sizes = context->input(2), &output_size = context->input(3);
    const tf::Tensor& min_visibility = context->input(4);
    if (boxes.dims() != 3 || boxes.dim_size(2) != 4) {
      return InvalidArgument("boxes must have shape [batch,count,4]; got ",
                             boxes.shape().DebugString());
    }
    const int64_t batch = boxes.dim_size(0), count = boxes.dim_size(1);
    TF_PLUGIN_RETURN_IF_ERROR(CheckShape(transforms, "transforms", {batch, 8}));
    TF_PLUGIN_RETURN_IF_ERROR(CheckShape(sizes, "sizes", {batch, 2}));
    TF_PLUGIN_RETURN_IF_ERROR(CheckShape(output_size, "output_size", {2}));
    TF_PLUGIN_RETURN_IF_ERROR(CheckShape(min_visibility, "min_visibility", {}));
    const float least = min_visibility.scalar<float>()();
    if (!(least >= 0 && least <= 1)) {
      return InvalidArgument("min_visibility must be from 0 to 1; got ", least);
    }

    tf::Tensor *moved = nullptr, *visible = nullptr;
    TF_PLUGIN_RETURN_IF_ERROR(AllocateOutput(context, 0, {batch, count, 4}, &moved));
    TF_PLUGIN_RETURN_IF_ERROR(AllocateOutput(context, 1, {batch, count}, &visible));
    for (int64_t image = 0; image < batch; ++image) {
      const BoxWarp warp = {format_,
                            transforms.flat<float>().data() + 8 * image,
                            ImageSize::At(sizes.flat<int32_t>().data() + 2 * image),
                            ImageSize::At(output_size.flat<int32_t>().data()),
                            least,
                            erase_};
      for (int64_t i = image * count; i < (image + 1) * count; ++i) {
        Box box;
        std::copy_n(boxes.flat<T>().data() + 4 * i, 4, box.begin());
        visible->flat<bool>()(i) = MoveBox(warp, box);
        std::copy_n(box.begin(), 4, moved->flat<T>().data() + 4 * i);
      }
    }
    return absl::OkStatus();
  }

  BoxFormat format_;
  bool erase_;
};

REGISTER_KERNEL_BUILDER(Name("WarpBoxes").Device(tf::DEVICE_CPU).TypeConstraint<float>("T"),
                        WarpBoxesKernel<float>);
REGISTER_KERNEL_BUILDER(Name("WarpBoxes").Device(tf::DEVICE_CPU).TypeConstraint<double>("T"),
                        WarpBoxesKernel<double>);

}  // namespace
}  // namespace tf_plugin
