// What the image kernels share: their attributes, and checking their inputs for the core.
#ifndef TF_PLUGIN_CC_KERNELS_IMAGE_SAMPLING_KERNEL_H_
#define TF_PLUGIN_CC_KERNELS_IMAGE_SAMPLING_KERNEL_H_

#include <vector>

#include "cc/core/cuda/warp.h"
#include "cc/core/image/positions.h"
#include "cc/core/image/sampling.h"
#include "cc/kernels/common/native_kernel.h"

namespace tf_plugin {

// Input 0 is the images, and input 1 their transforms or coordinates.
class SamplingKernel : public NativeKernel {
 public:
  explicit SamplingKernel(tf::OpKernelConstruction* context);

 protected:
  struct Problem {
    int64_t batch;
    SourceBatch source;
    Positions positions;
    std::vector<int64_t> output_shape;  // Of the forward op.
    tf::Tensor fill;                    // Keeps `source.fill` alive.

    // Only once a tensor of `output_shape` is known to exist and not to be empty.
    int64_t rows() const { return batch * positions.rows(); }
    double cycles_per_row() const { return positions.row_length * (4.0 + source.channels); }

    cuda::Warp ForGpu() const { return {batch, source, fill.dims() == 0, positions}; }
  };

  absl::Status ReadProjected(tf::OpKernelContext* context, const tf::Tensor& fill, int64_t height,
                             int64_t width, Problem* problem) const;
  // Input 2 holds the height and the width.
  absl::Status ReadProjectedToSize(tf::OpKernelContext* context, const tf::Tensor& fill,
                                   Problem* problem) const;
  absl::Status ReadListed(tf::OpKernelContext* context, const tf::Tensor& fill,
                          Problem* problem) const;

  // The forward ops.
  absl::Status Sample(tf::OpKernelContext* context, const Problem& problem) const;
  absl::Status WarpProjectively(tf::OpKernelContext* context, const tf::Tensor& fill) const;

  bool antialias() const { return antialias_; }

 private:
  absl::Status ReadAttributes(tf::OpKernelConstruction* context);
  absl::Status ReadSource(tf::OpKernelContext* context, const tf::Tensor& fill,
                          Problem* problem) const;

  ElementType type_;
  Interpolation interpolation_;
  FillMode fill_mode_;
  bool round_integers_ = false;
  bool antialias_ = false;
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_KERNELS_IMAGE_SAMPLING_KERNEL_H_
