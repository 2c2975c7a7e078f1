// One call of a layer's kernel: its checked inputs, and its outputs.
#ifndef TF_PLUGIN_CC_KERNELS_NN_CALL_H_
#define TF_PLUGIN_CC_KERNELS_NN_CALL_H_

#include <cstdint>
#include <string>
#include <vector>

#include "cc/core/nn/common.h"
#include "cc/kernels/common/native_kernel.h"

namespace tf_plugin {

using Sizes = absl::InlinedVector<int64_t, 5>;

// Thrown by `Call`, and turned into the op's status.
struct Refusal {
  absl::Status status;
};

template <class... Pieces>
void Require(bool condition, const Pieces&... pieces) {
  if (!condition) throw Refusal{InvalidArgument(pieces...)};
}

// Inputs are named by their positions. One that is optional is absent if its shape is [0].
class Call {
 public:
  Call(tf::OpKernelContext* context, InstructionSet instruction_set)
      : machine{IntraOpWorkers(context), instruction_set}, context_(context) {}

  // Requires a rank from `least` to `most`.
  Sizes ShapeOf(int input, int least, int most = 254) const;
  bool Has(int input) const;

  template <class T = float>
  const T* Input(int input, const Sizes& shape) const {
    return static_cast<const T*>(Checked(input, shape));
  }
  template <class T = float>
  const T* Optional(int input, const Sizes& shape) const {
    return Has(input) ? Input<T>(input, shape) : nullptr;
  }

  // Outputs are made in their order, which XLA's buffers rely on. One that is not `wanted` is null.
  float* Output(const Sizes& shape, bool wanted = true);
  // Takes the memory of an input that nothing else reads, which is likely to be in cache.
  float* OutputOver(int input);
  void OutputInput(int input);

  const nn::Machine machine;

 private:
  const void* Checked(int input, const Sizes& shape) const;
  std::string NameOf(int input) const;

  tf::OpKernelContext* const context_;
  int next_output_ = 0;
};

// The product of all sizes but the last.
int64_t RowsOf(const Sizes& shape);
Sizes WithLast(Sizes shape, int64_t size);

class LayerKernel : public NativeKernel {
 public:
  explicit LayerKernel(tf::OpKernelConstruction* context)
      : NativeKernel(context), construction_(context) {}

 protected:
  // These are for the initialisers of members. An attribute that the op lacks is its type's zero.
  template <class T>
  T Attribute(const char* name) const {
    T value{};
    if (construction_->HasAttr(name)) construction_->GetAttr(name, &value).IgnoreError();
    return value;
  }
  nn::Activation ActivationAttribute() const;

  virtual void Work(Call& call) const = 0;

 private:
  absl::Status Run(tf::OpKernelContext* context) const final;

  tf::OpKernelConstruction* const construction_;
};

// An op and its gradient are two methods of one class, which holds their attributes and checks.
template <class Kernel, void (Kernel::*kMethod)(Call&) const>
class MethodKernel final : public Kernel {
 public:
  explicit MethodKernel(tf::OpKernelConstruction* context) : Kernel(context) {}
  void Work(Call& call) const override { (this->*kMethod)(call); }
};

#define TF_PLUGIN_REGISTER_METHOD(op, Kernel, method) \
  REGISTER_KERNEL_BUILDER(Name(op).Device(tf::DEVICE_CPU), MethodKernel<Kernel, &Kernel::method>)

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_KERNELS_NN_CALL_H_
