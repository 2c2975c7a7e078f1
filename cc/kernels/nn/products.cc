// The kernels of dense layers with their cross-entropy, of convolutions and of pooling.
#include <algorithm>
#include <array>

#include "cc/core/nn/convolution.h"
#include "cc/core/nn/cross_entropy.h"
#include "cc/core/nn/dense.h"
#include "cc/core/nn/pooling.h"
#include "cc/kernels/nn/call.h"

namespace tf_plugin {
namespace {

// The inputs of a product are x and its weights. Then come the scale, the bias and the residual,
// or for its gradient, y and the upstream gradient.
class ProductKernel : public LayerKernel {
 protected:
  using LayerKernel::LayerKernel;

  struct Gradients {
    float *of_x, *of_weights, *of_bias;
  };

  nn::Finish FinishOf(const Call& call, const Sizes& y) const {
    return {call.Optional(2, {y.back()}), call.Optional(3, {y.back()}), call.Optional(4, y),
            activation_};
  }

  Gradients MakeGradients(Call& call, int64_t channels) const {
    return {call.Output(call.ShapeOf(0, 1), for_x_), call.Output(call.ShapeOf(1, 1), for_weights_),
            call.Output({channels}, for_bias_)};
  }

  // Gives the gradient from before the activation, which is the last output.
  const float* Unfinish(Call& call, const Sizes& y, float* of_bias) const {
    const float* const upstream = call.Input(3, y);
    if (activation_ == nn::Activation::kNone) {
      call.OutputInput(3);
      nn::FinishBackward(activation_, nullptr, upstream, RowsOf(y), y.back(), nullptr, of_bias,
                         call.machine);
      return upstream;
    }
    const float* const output = call.Input(2, y);
    float* const before = call.OutputOver(3);
    nn::FinishBackward(activation_, output, upstream, RowsOf(y), y.back(), before, of_bias,
                       call.machine);
    return before;
  }

  const bool transposed_ = Attribute<bool>("transposed");

 private:
  const nn::Activation activation_ = ActivationAttribute();
  const bool for_x_ = Attribute<bool>("for_x"), for_weights_ = Attribute<bool>("for_weights");
  const bool for_bias_ = Attribute<bool>("for_bias");
};

class DenseKernel : public ProductKernel {
 public:
  using ProductKernel::ProductKernel;

  void Forward(Call& call) const {
    const nn::Dense dense = DenseOf(call);
    const Sizes y = WithLast(call.ShapeOf(0, 1), dense.units);
    const nn::Finish finish = FinishOf(call, y);
    nn::DenseForward(dense, finish, call.Output(y), call.machine);
  }

  void Backward(Call& call) const {
    const nn::Dense dense = DenseOf(call);
    const Gradients g = MakeGradients(call, dense.units);
    const float* before = Unfinish(call, WithLast(call.ShapeOf(0, 1), dense.units), g.of_bias);
    nn::DenseBackward(dense, before, g.of_x, g.of_weights, false, call.machine);
  }

  // The rows of the logits may have another shape than those of x.
  void BackwardFromEntropy(Call& call) const {
    const nn::Dense dense = DenseOf(call);
    const nn::CrossEntropy entropy = EntropyOf(call, 2);
    Require(entropy.rows == dense.rows && entropy.classes == dense.units,
            "logits must have a row for each of x, and a column for each unit");
    const float* const statistics = call.Input(5, WithLast(call.ShapeOf(2, 1), 2));
    const float* const upstream = call.Input(6, call.ShapeOf(3, 0));
    const Gradients g = MakeGradients(call, dense.units);
    nn::DenseCrossEntropyBackward(dense, entropy, statistics, upstream, g.of_x, g.of_weights,
                                  g.of_bias, call.machine);
  }

  void Entropy(Call& call) const {
    const nn::CrossEntropy entropy = EntropyOf(call, 0);
    float* const losses = call.Output(call.ShapeOf(1, 0));
    nn::CrossEntropyForward(entropy, losses, call.Output(WithLast(call.ShapeOf(0, 1), 2)),
                            call.machine);
  }

  void EntropyBackward(Call& call) const {
    const nn::CrossEntropy entropy = EntropyOf(call, 0);
    const float* const statistics = call.Input(3, WithLast(call.ShapeOf(0, 1), 2));
    const float* const upstream = call.Input(4, call.ShapeOf(1, 0));
    nn::CrossEntropyBackward(entropy, statistics, upstream, call.Output(call.ShapeOf(0, 1)),
                             call.machine);
  }

 private:
  nn::Dense DenseOf(const Call& call) const {
    const Sizes x = call.ShapeOf(0, 1), kernel = call.ShapeOf(1, 2, 2);
    Require(x.back() == kernel[transposed_], "x has ", x.back(), " features, and the kernel takes ",
            kernel[transposed_]);
    return {call.Input(0, x), call.Input(1, kernel), RowsOf(x),
            x.back(),         kernel[!transposed_],  transposed_};
  }

  // From the logits, the labels and the counted rows, which begin at input `first`.
  static nn::CrossEntropy EntropyOf(const Call& call, int first) {
    const Sizes logits = call.ShapeOf(first, 1), rows(logits.begin(), logits.end() - 1);
    const nn::CrossEntropy entropy{call.Input(first, logits), call.Input<int64_t>(first + 1, rows),
                                   call.Optional<bool>(first + 2, rows), RowsOf(logits),
                                   logits.back()};
    std::for_each_n(entropy.labels, entropy.rows, [&](int64_t label) {
      Require(label >= 0 && label < entropy.classes, "Received a label value of ", label,
              " which is outside the valid range of [0, ", entropy.classes, ")");
    });
    return entropy;
  }
};

// The attributes that say how a window moves. Each has a number for the rows and for the columns.
struct Movement {
  // `same` pads as TensorFlow's "SAME" does.
  nn::Window Over(const Sizes& x, std::array<int64_t, 2> taps) const {
    Require(strides.size() == 2 && dilations.size() == 2 && padding.size() == 4,
            "there must be two strides, two dilations and four paddings");
    std::array<nn::Axis, 2> axes;
    for (int i = 0; i < 2; ++i) {
      const int64_t inputs = x[1 + i], stride = strides[i], dilation = dilations[i];
      Require(taps[i] > 0 && stride > 0 && dilation > 0 && padding[2 * i] >= 0 &&
                  padding[2 * i + 1] >= 0,
              "windows, strides and dilations must be positive, and paddings not negative");
      const int64_t span = (taps[i] - 1) * dilation + 1;
      const int64_t room = inputs + padding[2 * i] + padding[2 * i + 1] - span + stride;
      Require(same || room >= 0, "a window of ", span, " is too large for an input of ", inputs);
      const int64_t outputs = (same ? inputs + stride - 1 : room) / stride;
      const int64_t overhang = std::max<int64_t>((outputs - 1) * stride + span - inputs, 0);
      axes[i] = {inputs, outputs, taps[i], stride, dilation, same ? overhang / 2 : padding[2 * i]};
    }
    return {x[0], axes[0], axes[1]};
  }

  std::vector<int32_t> strides, dilations, padding;
  bool same;
};

Sizes OutputShape(const nn::Window& w, int64_t channels) {
  return {w.batch, w.down.outputs, w.across.outputs, channels};
}

// A transposed convolution goes from the output of the ordinary one to its input.
class ConvolutionKernel : public ProductKernel {
 public:
  using ProductKernel::ProductKernel;

  void Forward(Call& call) const {
    const Sizes x = call.ShapeOf(0, 4, 4), filter = call.ShapeOf(1, 4, 4);
    Sizes image = x;
    if (transposed_) {
      const int32_t* const size = call.Input<int32_t>(5, {2});
      Require(size[0] >= 0 && size[1] >= 0, "size must not be negative");
      image = {x[0], size[0], size[1], filter[2] * groups_};
    }
    const nn::Convolution c = ConvolutionOf(image, filter);
    const Sizes result = OutputShape(c.window, c.outputs), y = transposed_ ? image : result;
    const float* const source = call.Input(0, transposed_ ? result : image);
    const nn::Finish finish = FinishOf(call, y);
    (transposed_ ? nn::ConvolveBackwards : nn::Convolve)(c, source, call.Input(1, filter), finish,
                                                         call.Output(y), call.machine);
  }

  void Backward(Call& call) const {
    const Sizes image = call.ShapeOf(transposed_ ? 3 : 0, 4, 4), filter = call.ShapeOf(1, 4, 4);
    const nn::Convolution c = ConvolutionOf(image, filter);
    const Sizes result = OutputShape(c.window, c.outputs), y = transposed_ ? image : result;
    const float* const x = call.Input(0, transposed_ ? result : image);
    const Gradients g = MakeGradients(call, y.back());
    const float* const before = Unfinish(call, y, g.of_bias);
    if (g.of_weights) {
      nn::FilterGradient(c, transposed_ ? before : x, transposed_ ? x : before, g.of_weights,
                         call.machine);
    }
    if (g.of_x) {
      (transposed_ ? nn::Convolve : nn::ConvolveBackwards)(c, before, call.Input(1, filter), {},
                                                           g.of_x, call.machine);
    }
  }

 private:
  nn::Convolution ConvolutionOf(const Sizes& image, const Sizes& filter) const {
    Require(filter[2] > 0 && image[3] == filter[2] * groups_ && filter[3] % groups_ == 0,
            "a filter from ", filter[2], " to ", filter[3], " channels does not fit ", image[3],
            " channels in ", groups_, " groups");
    return {movement_.Over(image, {filter[0], filter[1]}), image[3], filter[3], groups_};
  }

  const int64_t groups_ = Attribute<int32_t>("groups");
  const Movement movement_{Attribute<std::vector<int32_t>>("strides"),
                           Attribute<std::vector<int32_t>>("dilations"),
                           Attribute<std::vector<int32_t>>("padding"), Attribute<bool>("same")};
};

class PoolKernel : public LayerKernel {
 public:
  using LayerKernel::LayerKernel;

  void Forward(Call& call) const {
    const Sizes x = call.ShapeOf(0, 4, 4);
    const nn::Pooling pooling = PoolingOf(x);
    nn::Pool(pooling, call.Input(0, x), call.Output(OutputShape(pooling.window, x[3])),
             call.machine);
  }

  void Backward(Call& call) const {
    const Sizes x = call.ShapeOf(0, 4, 4);
    const nn::Pooling pooling = PoolingOf(x);
    const Sizes y = OutputShape(pooling.window, x[3]);
    const float *const output = call.Input(1, y), *const upstream = call.Input(2, y);
    nn::PoolBackward(pooling, call.Input(0, x), output, upstream, call.Output(x), call.machine);
  }

 private:
  nn::Pooling PoolingOf(const Sizes& x) const {
    Require(window_.size() == 2, "window must have two sizes");
    return {movement_.Over(x, {window_[0], window_[1]}), x[3], largest_};
  }

  const std::vector<int32_t> window_ = Attribute<std::vector<int32_t>>("window");
  const bool largest_ = Attribute<bool>("largest");
  const Movement movement_{
      Attribute<std::vector<int32_t>>("strides"), {1, 1}, {0, 0, 0, 0}, Attribute<bool>("same")};
};

TF_PLUGIN_REGISTER_METHOD("FastDense", DenseKernel, Forward);
TF_PLUGIN_REGISTER_METHOD("FastDenseGrad", DenseKernel, Backward);
TF_PLUGIN_REGISTER_METHOD("FastCrossEntropy", DenseKernel, Entropy);
TF_PLUGIN_REGISTER_METHOD("FastCrossEntropyGrad", DenseKernel, EntropyBackward);
TF_PLUGIN_REGISTER_METHOD("FastDenseCrossEntropyGrad", DenseKernel, BackwardFromEntropy);
TF_PLUGIN_REGISTER_METHOD("FastConv", ConvolutionKernel, Forward);
TF_PLUGIN_REGISTER_METHOD("FastConvGrad", ConvolutionKernel, Backward);
TF_PLUGIN_REGISTER_METHOD("FastPool", PoolKernel, Forward);
TF_PLUGIN_REGISTER_METHOD("FastPoolGrad", PoolKernel, Backward);

}  // namespace
}  // namespace tf_plugin
