// An op as they were written for TensorFlow 2.4. The test supplies its factor.
#define EIGEN_USE_THREADS

#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/shape_inference.h"
#include "third_party/eigen3/Eigen/Core"
#include "third_party/eigen3/unsupported/Eigen/CXX11/Tensor"

using namespace tensorflow;

extern "C" float Factor();

REGISTER_OP("OldScale")
    .Input("x: float")
    .Output("y: float")
    .SetShapeFn([](shape_inference::InferenceContext* c) {
      shape_inference::ShapeHandle vector;
      TF_RETURN_IF_ERROR(c->WithRank(c->input(0), 1, &vector));
      c->set_output(0, vector);
      return Status::OK();
    });

class OldScaleOp : public OpKernel {
 public:
  explicit OldScaleOp(OpKernelConstruction* context) : OpKernel(context) {}

  void Compute(OpKernelContext* context) override {
    const Tensor& x = context->input(0);
    const int64 rank = x.dims();
    OP_REQUIRES(context, rank == 1, errors::InvalidArgument("x has rank ", rank));
    Tensor* y = nullptr;
    const Status status = context->allocate_output(0, x.shape(), &y);
    OP_REQUIRES(context, status.ok(), errors::Internal(status.error_message()));
    y->flat<float>().device(context->eigen_device<Eigen::ThreadPoolDevice>()) =
        x.flat<float>() * Factor();
  }
};

REGISTER_KERNEL_BUILDER(Name("OldScale").Device(DEVICE_CPU), OldScaleOp);
