// The kernels of filters, and of the ops that measure masks.
#include <limits>
#include <string>
#include <type_traits>

#include "cc/core/image/components.h"
#include "cc/core/image/distance.h"
#include "cc/core/image/rank_filter.h"
#include "cc/core/image/separable_filter.h"
#include "cc/kernels/common/native_kernel.h"

namespace tf_plugin {
namespace {

template <class T>
T* DataOf(const tf::Tensor& tensor) {
  return static_cast<T*>(tensor.data());
}

// Checks the rank of the first input, and allocates an output of its shape.
absl::Status AllocateLikePixels(tf::OpKernelContext* context, int rank, tf::Tensor** output) {
  const tf::TensorShape& shape = context->input(0).shape();
  if (shape.dims() != rank) {
    return InvalidArgument("pixels must have rank ", rank, "; got shape ", shape.DebugString());
  }
  return AllocateOutput(context, 0, shape.dim_sizes(), output);
}

class FilterKernel : public NativeKernel {
 public:
  explicit FilterKernel(tf::OpKernelConstruction* context) : NativeKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("padding", &padding_));
  }

 protected:
  // Gives `filter` its window, images and output, and runs it.
  template <class T, template <class> class Filter>
  absl::Status Apply(tf::OpKernelContext* context, Filter<T> filter, int64_t height, int64_t width,
                     double cycles_per_element) const {
    tf::Tensor* output = nullptr;
    TF_PLUGIN_RETURN_IF_ERROR(AllocateLikePixels(context, 4, &output));
    if (output->NumElements() == 0) return absl::OkStatus();
    const Padding padding = padding_ == "constant"  ? Padding::kConstant
                            : padding_ == "reflect" ? Padding::kReflect
                                                    : Padding::kSymmetric;
    const FilterAxis down = {output->dim_size(1), height}, across = {output->dim_size(2), width};
    if (!down.Fits(padding) || !across.Fits(padding)) {
      return InvalidArgument("a filter of ", height, "x", width, " is too large for ", padding_,
                             " padding of images of ", down.size, "x", across.size);
    }
    filter.window = {down, across, output->dim_size(3), padding};
    filter.images = DataOf<T>(context->input(0));
    filter.output = DataOf<T>(*output);
    ParallelFor(context, output->dim_size(0) * down.size,
                cycles_per_element * filter.window.row_size(),
                [&](int64_t begin, int64_t end) { filter.Run(begin, end, instruction_set()); });
    return absl::OkStatus();
  }

 private:
  std::string padding_;
};

template <class T>
class SeparableFilterKernel : public FilterKernel {
 public:
  using FilterKernel::FilterKernel;

 private:
  absl::Status Run(tf::OpKernelContext* context) const override {
    using Weight = typename SeparableFilter<T>::Weight;
    const tf::Tensor &down = context->input(1), &across = context->input(2);
    if (constexpr tf::DataType kDtype = tf::DataTypeToEnum<Weight>::value; down.dtype() != kDtype) {
      return InvalidArgument("the weights for these pixels must be ", DtypeName(kDtype));
    }
    for (const tf::Tensor* weights : {&down, &across}) {
      if (weights->dims() != 1 || weights->NumElements() == 0) {
        return InvalidArgument("down and across must be vectors that are not empty; got shape ",
                               weights->shape().DebugString());
      }
    }
    TF_PLUGIN_RETURN_IF_ERROR(CheckShape(context->input(3), "fill", {}));
    const SeparableFilter<T> filter = {
        {}, DataOf<Weight>(down), DataOf<Weight>(across), *DataOf<Weight>(context->input(3))};
    const int64_t height = down.NumElements(), width = across.NumElements();
    return Apply(context, filter, height, width, (height + width) / 10.0);
  }
};

template <class T>
class RankFilterKernel : public FilterKernel {
 public:
  explicit RankFilterKernel(tf::OpKernelConstruction* context) : FilterKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("height", &height_));
    OP_REQUIRES_OK(context, context->GetAttr("width", &width_));
    OP_REQUIRES_OK(context, context->GetAttr("rank", &rank_));
  }

 private:
  absl::Status Run(tf::OpKernelContext* context) const override {
    if (height_ > kLargestRankWindow / width_) {
      return InvalidArgument("the window may hold up to ", kLargestRankWindow, " pixels; got ",
                             height_, "x", width_);
    }
    if (rank_ >= height_ * width_) {
      return InvalidArgument("rank must be below ", height_ * width_, "; got ", rank_);
    }
    TF_PLUGIN_RETURN_IF_ERROR(CheckShape(context->input(1), "fill", {}));
    const RankFilter<T> filter = {{}, rank_, *DataOf<T>(context->input(1))};
    return Apply(context, filter, height_, width_, height_ * width_ * sizeof(T) / 20.0);
  }

  int64_t height_, width_, rank_;
};

template <class T>
class DistanceToZeroKernel : public NativeKernel {
 public:
  using NativeKernel::NativeKernel;

 private:
  absl::Status Run(tf::OpKernelContext* context) const override {
    tf::Tensor* output = nullptr;
    TF_PLUGIN_RETURN_IF_ERROR(AllocateLikePixels(context, 4, &output));
    if (output->NumElements() == 0) return absl::OkStatus();
    const int64_t batch = output->dim_size(0), height = output->dim_size(1);
    const int64_t width = output->dim_size(2), channels = output->dim_size(3);
    if (height > kLongestDistanceSide || width > kLongestDistanceSide) {
      return InvalidArgument("the height and width may be up to ", kLongestDistanceSide, "; got ",
                             height, "x", width);
    }
    const DistanceTransform<T> transform = {height, width, channels,
                                            DataOf<uint8_t>(context->input(0)), DataOf<T>(*output)};
    ParallelFor(context, batch * width * channels, 1.0 * height,
                [&](int64_t begin, int64_t end) { transform.Columns(begin, end); });
    ParallelFor(context, batch * height, 20.0 * width * channels,
                [&](int64_t begin, int64_t end) { transform.Rows(begin, end); });
    return absl::OkStatus();
  }
};

template <class T>
class LabelComponentsKernel : public NativeKernel {
 public:
  using NativeKernel::NativeKernel;

 private:
  absl::Status Run(tf::OpKernelContext* context) const override {
    const tf::Tensor& pixels = context->input(0);
    if (pixels.NumElements() >= std::numeric_limits<int32_t>::max()) {
      return InvalidArgument("labels are int32, so there must be fewer than 2^31 - 1 pixels; got ",
                             pixels.NumElements());
    }
    tf::Tensor* output = nullptr;
    TF_PLUGIN_RETURN_IF_ERROR(AllocateLikePixels(context, 3, &output));
    if (output->NumElements() == 0) return absl::OkStatus();
    using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
    LabelComponents<Stored>(DataOf<Stored>(pixels), pixels.dim_size(0), pixels.dim_size(1),
                            pixels.dim_size(2), DataOf<int32_t>(*output), IntraOpWorkers(context));
    return absl::OkStatus();
  }
};

#define REGISTER(op, attribute, T)                                                       \
  REGISTER_KERNEL_BUILDER(Name(#op).Device(tf::DEVICE_CPU).TypeConstraint<T>(attribute), \
                          op##Kernel<T>)

REGISTER(SeparableFilter, "T", uint8_t);
REGISTER(SeparableFilter, "T", float);
REGISTER(SeparableFilter, "T", double);
REGISTER(RankFilter, "T", uint8_t);
REGISTER(RankFilter, "T", int64_t);
REGISTER(RankFilter, "T", float);
REGISTER(RankFilter, "T", double);
REGISTER(DistanceToZero, "dtype", float);
REGISTER(DistanceToZero, "dtype", double);
REGISTER(LabelComponents, "T", bool);
REGISTER(LabelComponents, "T", uint8_t);
REGISTER(LabelComponents, "T", int32_t);
REGISTER(LabelComponents, "T", int64_t);
REGISTER(LabelComponents, "T", float);
REGISTER(LabelComponents, "T", double);

}  // namespace
}  // namespace tf_plugin
