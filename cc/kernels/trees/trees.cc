#include <algorithm>
#include <string>
#include <vector>

#include "cc/core/trees/forest.h"
#include "cc/core/trees/lstm.h"
#include "cc/kernels/common/native_kernel.h"

namespace tf_plugin {
namespace {

absl::Status ReadForest(const tf::Tensor& parents, int64_t arity, Forest& forest) {
  if (parents.dims() != 1 && parents.dims() != 2) {
    return InvalidArgument("parents must have shape [nodes] or [batch, nodes]; got ",
                           parents.shape().DebugString());
  }
  const bool padded = parents.dims() == 2;
  const std::string error =
      forest.Build(parents.flat<int32_t>().data(), padded ? parents.dim_size(0) : 1,
                   parents.dim_size(padded), padded, arity);
  return error.empty() ? absl::OkStatus() : InvalidArgument(error);
}

using Dimensions = absl::InlinedVector<int64_t, 4>;

Dimensions PerNode(const tf::Tensor& parents, int64_t last) {
  Dimensions dimensions = parents.shape().dim_sizes();
  dimensions.push_back(last);
  return dimensions;
}

template <class T>
absl::Status Allocate(tf::OpKernelContext* context, int index, const Dimensions& shape, T*& data) {
  tf::Tensor* output;
  TF_PLUGIN_RETURN_IF_ERROR(AllocateOutput(context, index, shape, &output));
  data = output->flat<T>().data();
  return absl::OkStatus();
}

class ScheduleKernel : public NativeKernel {
 public:
  explicit ScheduleKernel(tf::OpKernelConstruction* context) : NativeKernel(context) {
    std::string direction;
    OP_REQUIRES_OK(context, context->GetAttr("direction", &direction));
    OP_REQUIRES_OK(context, context->GetAttr("arity", &arity_));
    direction_ = direction == "up" ? Direction::kUp : Direction::kDown;
  }

 private:
  absl::Status Run(tf::OpKernelContext* context) const override {
    const tf::Tensor& parents = context->input(0);
    Forest forest;
    TF_PLUGIN_RETURN_IF_ERROR(ReadForest(parents, arity_, forest));
    const std::vector<int32_t> levels = forest.Levels(direction_), positions = forest.Positions();
    std::vector<int32_t> order = Buckets(levels).nodes, roots = forest.Roots();
    for (int32_t node = 0; node < forest.size(); ++node) {
      if (levels[node] < 0) order.push_back(node);
      if (levels[node] >= 0 && parents.dims() == 2) roots[node] %= parents.dim_size(1);
    }
    const std::vector<int32_t>* results[] = {&order, &levels, &roots, &positions};
    for (int i = 0; i < 4; ++i) {
      int32_t* output;
      TF_PLUGIN_RETURN_IF_ERROR(Allocate(
          context, i, i == 0 ? Dimensions{forest.size()} : parents.shape().dim_sizes(), output));
      std::copy(results[i]->begin(), results[i]->end(), output);
    }
    return absl::OkStatus();
  }

  Direction direction_;
  int64_t arity_;
};

// Checks the five inputs that both passes start with.
template <class T>
class LstmKernel : public NativeKernel {
 public:
  explicit LstmKernel(tf::OpKernelConstruction* context) : NativeKernel(context) {
    std::string cell;
    OP_REQUIRES_OK(context, context->GetAttr("cell", &cell));
    OP_REQUIRES_OK(context, context->GetAttr("leaf_inputs_only", &leaf_inputs_only_));
    cell_ = cell == "child_sum" ? Cell::kChildSum : cell == "nary" ? Cell::kNary : Cell::kTopDown;
    OP_REQUIRES_OK(context, context->GetAttr("with_initial_state", &with_initial_state_));
    OP_REQUIRES(context, !with_initial_state_ || cell_ == Cell::kTopDown,
                InvalidArgument("with_initial_state needs the cell 'top_down'; got '", cell, "'"));
  }

 protected:
  virtual absl::Status RunOn(tf::OpKernelContext* context, const TreeLstm<T>& lstm,
                             const Workers& workers) const = 0;

  static const T* Input(tf::OpKernelContext* context, int index) {
    return context->input(index).flat<T>().data();
  }

 private:
  absl::Status Run(tf::OpKernelContext* context) const final {
    const tf::Tensor &parents = context->input(1), &kernel = context->input(2),
                     &recurrent = context->input(3);
    if (kernel.dims() != 2 || kernel.dim_size(1) == 0 || kernel.dim_size(1) % 4 != 0) {
      return InvalidArgument(
          "kernel must have shape [features, 4 * units], with units above 0; got ",
          kernel.shape().DebugString());
    }
    const int64_t features = kernel.dim_size(0), units = kernel.dim_size(1) / 4;
    TF_PLUGIN_RETURN_IF_ERROR(CheckShape(context->input(4), "bias", {4 * units}));
    const bool nary = cell_ == Cell::kNary;
    const int64_t arity = nary && recurrent.dims() == 2 && recurrent.NumElements() > 0
                              ? std::max<int64_t>(1, recurrent.dim_size(0) / units)
                              : 1;
    TF_PLUGIN_RETURN_IF_ERROR(
        CheckShape(recurrent, "recurrent_kernel", {arity * units, (3 + arity) * units}));
    Forest forest;
    TF_PLUGIN_RETURN_IF_ERROR(ReadForest(parents, nary ? arity : 0, forest));

    const TreeLstm<T> lstm{&forest,
                           cell_,
                           features,
                           units,
                           arity,
                           leaf_inputs_only_,
                           Input(context, 0),
                           Input(context, 2),
                           Input(context, 3),
                           Input(context, 4),
                           with_initial_state_};
    TF_PLUGIN_RETURN_IF_ERROR(CheckShape(context->input(0), "x", PerNode(parents, lstm.x_width())));
    // Waking a thread takes about as long as a million multiplications.
    const bool small = 4.0 * forest.size() * units * (features + units + 64) < 4e6;
    return RunOn(context, lstm, small ? Workers() : IntraOpWorkers(context));
  }

  Cell cell_;
  bool leaf_inputs_only_, with_initial_state_;
};

template <class T>
class ForwardKernel : public LstmKernel<T> {
 public:
  using LstmKernel<T>::LstmKernel;

 private:
  absl::Status RunOn(tf::OpKernelContext* context, const TreeLstm<T>& lstm,
                     const Workers& workers) const override {
    const tf::Tensor& parents = context->input(1);
    TreeLstmStates<T> states;
    TF_PLUGIN_RETURN_IF_ERROR(Allocate(context, 0, PerNode(parents, lstm.units), states.h));
    TF_PLUGIN_RETURN_IF_ERROR(Allocate(context, 1, PerNode(parents, lstm.units), states.c));
    TF_PLUGIN_RETURN_IF_ERROR(Allocate(context, 2, PerNode(parents, 4 * lstm.units), states.gates));
    TreeLstmForward(lstm, states, workers, this->instruction_set());
    return absl::OkStatus();
  }
};

template <class T>
class BackwardKernel : public LstmKernel<T> {
 public:
  explicit BackwardKernel(tf::OpKernelConstruction* context) : LstmKernel<T>(context) {
    OP_REQUIRES_OK(context, context->GetAttr("with_x", &with_x_));
  }

 private:
  using LstmKernel<T>::Input;

  absl::Status RunOn(tf::OpKernelContext* context, const TreeLstm<T>& lstm,
                     const Workers& workers) const override {
    const Dimensions state = PerNode(context->input(1), lstm.units), nothing{0};
    TF_PLUGIN_RETURN_IF_ERROR(CheckShape(context->input(5), "h", state));
    TF_PLUGIN_RETURN_IF_ERROR(CheckShape(context->input(6), "c", state));
    TF_PLUGIN_RETURN_IF_ERROR(
        CheckShape(context->input(7), "gates", PerNode(context->input(1), 4 * lstm.units)));
    TF_PLUGIN_RETURN_IF_ERROR(CheckShape(context->input(8), "h_gradient", state));
    TF_PLUGIN_RETURN_IF_ERROR(CheckShape(context->input(9), "c_gradient", state));

    const auto like = [&](int input) { return context->input(input).shape().dim_sizes(); };
    TreeLstmGradients<T> gradients{Input(context, 8), Input(context, 9)};
    TF_PLUGIN_RETURN_IF_ERROR(Allocate(context, 0, with_x_ ? like(0) : nothing, gradients.x));
    TF_PLUGIN_RETURN_IF_ERROR(Allocate(context, 1, like(2), gradients.kernel));
    TF_PLUGIN_RETURN_IF_ERROR(Allocate(context, 2, like(3), gradients.recurrent_kernel));
    TF_PLUGIN_RETURN_IF_ERROR(Allocate(context, 3, like(4), gradients.bias));
    if (!with_x_) gradients.x = nullptr;
    TreeLstmBackward<T>(lstm, {Input(context, 5), Input(context, 6), Input(context, 7)}, gradients,
                        workers, this->instruction_set());
    return absl::OkStatus();
  }

  bool with_x_;
};

REGISTER_KERNEL_BUILDER(Name("TreeSchedule").Device(tf::DEVICE_CPU), ScheduleKernel);

#define TF_PLUGIN_REGISTER(T)                                                                 \
  REGISTER_KERNEL_BUILDER(Name("TreeLSTM").Device(tf::DEVICE_CPU).TypeConstraint<T>("T"),     \
                          ForwardKernel<T>);                                                  \
  REGISTER_KERNEL_BUILDER(Name("TreeLSTMGrad").Device(tf::DEVICE_CPU).TypeConstraint<T>("T"), \
                          BackwardKernel<T>)
TF_PLUGIN_REGISTER(float);
TF_PLUGIN_REGISTER(double);

}  // namespace
}  // namespace tf_plugin
