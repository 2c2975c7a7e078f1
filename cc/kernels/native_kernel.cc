#include "cc/kernels/native_kernel.h"

#include <sys/mman.h>

#include <limits>

#include "absl/strings/str_join.h"
#include "tensorflow/core/util/work_sharder.h"

namespace tf_plugin {
namespace {

// malloc maps blocks this large afresh each time, and faulting them in 4 KB at a time takes longer
// than a warp. It is only advice, so a refusal changes nothing.
void AskForHugePages(const tf::Tensor& tensor) {
  constexpr uintptr_t kHugePage = uintptr_t{2} << 20;
  if (tensor.TotalBytes() < 16 * kHugePage) return;
  const uintptr_t start = reinterpret_cast<uintptr_t>(tensor.data());
  const uintptr_t begin = (start + kHugePage - 1) / kHugePage * kHugePage;
  const uintptr_t end = (start + tensor.TotalBytes()) / kHugePage * kHugePage;
  madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
}

}  // namespace

absl::StatusOr<ElementType> ToElementType(tf::DataType dtype) {
  switch (dtype) {
    case tf::DT_UINT8:
      return ElementType::kUint8;
    case tf::DT_INT8:
      return ElementType::kInt8;
    case tf::DT_UINT16:
      return ElementType::kUint16;
    case tf::DT_INT16:
      return ElementType::kInt16;
    case tf::DT_INT32:
      return ElementType::kInt32;
    case tf::DT_INT64:
      return ElementType::kInt64;
    case tf::DT_HALF:
      return ElementType::kFloat16;
    case tf::DT_BFLOAT16:
      return ElementType::kBfloat16;
    case tf::DT_FLOAT:
      return ElementType::kFloat32;
    case tf::DT_DOUBLE:
      return ElementType::kFloat64;
    default:
      return InvalidArgument("unsupported dtype ", tf::DataTypeString(dtype));
  }
}

absl::Status AllocateOutput(tf::OpKernelContext* context, int index,
                            absl::Span<const int64_t> dimensions, tf::Tensor** output) {
  const int64_t element_size = tf::DataTypeSize(context->expected_output_dtype(index));
  tf::TensorShape shape;
  if (!tf::TensorShape::BuildTensorShape(dimensions, &shape).ok() ||
      shape.num_elements() > std::numeric_limits<int64_t>::max() / element_size) {
    return InvalidArgument("an output of shape [", absl::StrJoin(dimensions, ","),
                           "] is too large");
  }
  TF_PLUGIN_RETURN_IF_ERROR(context->allocate_output(index, shape, output));
  AskForHugePages(**output);
  return absl::OkStatus();
}

NativeKernel::NativeKernel(tf::OpKernelConstruction* context) : OpKernel(context) {
  const std::string& error = ActiveInstructionSet().error;
  OP_REQUIRES(context, error.empty(), absl::FailedPreconditionError(error));
}

void ParallelFor(tf::OpKernelContext* context, int64_t units, double cycles_per_unit,
                 const std::function<void(int64_t, int64_t)>& work) {
  const auto& pool = *context->device()->tensorflow_cpu_worker_threads();
  tf::Shard(pool.num_threads, pool.workers, units, static_cast<int64_t>(cycles_per_unit), work);
}

}  // namespace tf_plugin
