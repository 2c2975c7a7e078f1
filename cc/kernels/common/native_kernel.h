// What joins every kernel to the core: the instruction set, element types and threads.
#ifndef TF_PLUGIN_CC_KERNELS_COMMON_NATIVE_KERNEL_H_
#define TF_PLUGIN_CC_KERNELS_COMMON_NATIVE_KERNEL_H_

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "cc/core/runtime/element_type.h"
#include "cc/core/runtime/workers.h"
#include "cc/core/simd/instruction_set.h"
#include "tensorflow/core/framework/op_kernel.h"

// TensorFlow 2.22 deprecates its own macro, and 2.21 lacks the replacement.
#define TF_PLUGIN_RETURN_IF_ERROR(...)                                       \
  do {                                                                       \
    if (absl::Status status_ = (__VA_ARGS__); !status_.ok()) return status_; \
  } while (false)

namespace tf_plugin {

namespace tf = ::tensorflow;

template <class... Pieces>
absl::Status InvalidArgument(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

absl::StatusOr<ElementType> ToElementType(tf::DataType dtype);

// As Python spells it: float32, not float.
std::string DtypeName(tf::DataType dtype);

absl::Status CheckShape(const tf::Tensor& tensor, std::string_view name,
                        absl::Span<const int64_t> expected);

// Refuses a shape whose count of elements or bytes overflows.
absl::Status AllocateOutput(tf::OpKernelContext* context, int index,
                            absl::Span<const int64_t> dimensions, tf::Tensor** output);

class NativeKernel : public tf::OpKernel {
 public:
  explicit NativeKernel(tf::OpKernelConstruction* context);
  void Compute(tf::OpKernelContext* context) final;

 protected:
  virtual absl::Status Run(tf::OpKernelContext* context) const = 0;
  static InstructionSet instruction_set() { return ActiveInstructionSet().instruction_set; }
  // If so, tensors are in device memory, but for the inputs that the registration keeps on the
  // host.
  bool on_gpu() const { return on_gpu_; }

 private:
  const bool on_gpu_;
};

// Calls `work(begin, end)` on ranges that cover [0, units), over TensorFlow's intra-op pool.
void ParallelFor(tf::OpKernelContext* context, int64_t units, double cycles_per_unit,
                 const std::function<void(int64_t, int64_t)>& work);

// The calling thread and the intra-op pool, which take tasks as they come free.
Workers IntraOpWorkers(tf::OpKernelContext* context);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_KERNELS_COMMON_NATIVE_KERNEL_H_
