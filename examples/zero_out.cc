// An op that keeps the first element of a tensor, and sets the others to zero.
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tf = ::tensorflow;

REGISTER_OP("ZeroOut")
    .Input("x: float")
    .Output("y: float")
    .SetShapeFn(tf::shape_inference::UnchangedShape);

class ZeroOut : public tf::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& x = context->input(0);
    tf::Tensor* y;
    OP_REQUIRES_OK(context, context->allocate_output(0, x.shape(), &y));
    y->flat<float>().setZero();
    if (x.NumElements() > 0) y->flat<float>()(0) = x.flat<float>()(0);
  }
};

REGISTER_KERNEL_BUILDER(Name("ZeroOut").Device(tf::DEVICE_CPU), ZeroOut);
