#include <algorithm>
#include <cstring>
#include <vector>

#include "cc/core/image/random_transform.h"
#include "cc/kernels/common/native_kernel.h"
#include "tensorflow/core/lib/random/philox_random.h"

namespace tf_plugin {
namespace {

using Philox = tf::random::PhiloxRandom;

// The generator behind tf.random.stateless_uniform, so that stock ops can draw the same bits.
Philox StatelessGenerator(uint64_t first, uint64_t second) {
  Philox scrambler(0x02461e293ec8f720, second);
  scrambler.Skip(first);
  const Philox::ResultType mixed = scrambler();
  Philox::Key key;
  Philox::ResultType counter;
  key[0] = mixed[0];
  key[1] = mixed[1];
  counter[2] = mixed[2];
  counter[3] = mixed[3];
  return Philox(counter, key);
}

class RandomTransformsKernel : public NativeKernel {
 public:
  explicit RandomTransformsKernel(tf::OpKernelConstruction* context) : NativeKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("letterbox", &letterbox_));
  }

 private:
  absl::Status Run(tf::OpKernelContext* context) const override {
    const tf::Tensor &seed = context->input(0), &sizes = context->input(1);
    const tf::Tensor &output_size = context->input(2), &table = context->input(3);
    TF_PLUGIN_RETURN_IF_ERROR(CheckShape(seed, "seed", {2}));
    if (sizes.dims() != 2 || sizes.dim_size(1) != 2) {
      return InvalidArgument("sizes must have shape [batch,2]; got ", sizes.shape().DebugString());
    }
    TF_PLUGIN_RETURN_IF_ERROR(CheckShape(output_size, "output_size", {2}));
    TF_PLUGIN_RETURN_IF_ERROR(CheckShape(table, "ranges", {8, 2}));
    WarpRanges ranges;
    static_assert(sizeof ranges == 16 * sizeof(float));
    std::memcpy(&ranges, table.data(), sizeof ranges);

    const int64_t batch = sizes.dim_size(0);
    tf::Tensor* transforms = nullptr;
    TF_PLUGIN_RETURN_IF_ERROR(AllocateOutput(context, 0, {batch, 8}, &transforms));
    Philox generator = StatelessGenerator(seed.vec<int64_t>()(0), seed.vec<int64_t>()(1));
    static_assert(kUniformsPerTransform % 4 == 0);
    std::vector<float> uniforms(kUniformsPerTransform * batch);
    for (size_t i = 0; i < uniforms.size(); i += 4) {
      const Philox::ResultType bits = generator();
      for (int j = 0; j < 4; ++j) uniforms[i + j] = (bits[j] & 0x7FFFFF) * 0x1p-23f;
    }
    for (int64_t i = 0; i < batch; ++i) {
      ComposeRandomTransform(ranges, letterbox_,
                             ImageSize::At(sizes.flat<int32_t>().data() + 2 * i),
                             ImageSize::At(output_size.flat<int32_t>().data()), &uniforms[i], batch,
                             transforms->flat<float>().data() + 8 * i);
    }
    return absl::OkStatus();
  }

  bool letterbox_ = false;
};

REGISTER_KERNEL_BUILDER(Name("RandomTransforms").Device(tf::DEVICE_CPU), RandomTransformsKernel);

}  // namespace
}  // namespace tf_plugin
