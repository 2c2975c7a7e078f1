#include "cc/kernels/common/native_kernel.h"

#include <limits>
#include <memory>
#include <new>

#include "absl/strings/str_join.h"
#include "cc/core/runtime/block_cache.h"

namespace tf_plugin {
namespace {

class CachedBuffer : public tf::TensorBuffer {
 public:
  CachedBuffer(BlockCache::Block block, size_t size)
      : TensorBuffer(block.get()), block_(std::move(block)), size_(size) {}
  size_t size() const override { return size_; }
  TensorBuffer* root_buffer() override { return this; }
  void FillAllocationDescription(tf::AllocationDescription*) const override {}

 private:
  const BlockCache::Block block_;
  const size_t size_;
};

// Other allocators pool memory themselves, pin it for a GPU, or hand out XLA's buffers.
bool ComesFromMalloc(tf::OpKernelContext* context, int output) {
  const tf::AllocatorAttributes attributes = context->output_alloc_attr(output);
  return attributes.scope_id == 0 && context->device()->GetAllocator(attributes)->Name() == "cpu";
}

}  // namespace

// For measuring what one call needs.
extern "C" __attribute__((visibility("default"))) void TfPluginClearBlockCache() {
  BlockCache::Shared().Clear();
}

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
      return InvalidArgument("unsupported dtype ", DtypeName(dtype));
  }
}

std::string DtypeName(tf::DataType dtype) {
  if (dtype == tf::DT_HALF) return "float16";
  if (dtype == tf::DT_FLOAT) return "float32";
  return dtype == tf::DT_DOUBLE ? "float64" : tf::DataTypeString(dtype);
}

absl::Status CheckShape(const tf::Tensor& tensor, std::string_view name,
                        absl::Span<const int64_t> expected) {
  if (absl::Span<const int64_t>(tensor.shape().dim_sizes()) == expected) return absl::OkStatus();
  return InvalidArgument(name, " must have shape [", absl::StrJoin(expected, ","), "]; got ",
                         tensor.shape().DebugString());
}

absl::Status AllocateOutput(tf::OpKernelContext* context, int index,
                            absl::Span<const int64_t> dimensions, tf::Tensor** output) {
  const tf::DataType dtype = context->expected_output_dtype(index);
  const int64_t element_size = tf::DataTypeSize(dtype);
  tf::TensorShape shape;
  if (!tf::TensorShape::BuildTensorShape(dimensions, &shape).ok() ||
      shape.num_elements() > std::numeric_limits<int64_t>::max() / element_size) {
    return InvalidArgument("an output of shape [", absl::StrJoin(dimensions, ","),
                           "] is too large");
  }
  const size_t bytes = shape.num_elements() * element_size;
  if (bytes >= BlockCache::kSmallestKept && ComesFromMalloc(context, index)) {
    tf::core::RefCountPtr<tf::TensorBuffer> buffer(
        new CachedBuffer(BlockCache::Shared().Take(bytes), bytes));
    context->set_output(index, tf::Tensor(dtype, shape, std::move(buffer)));
    *output = context->mutable_output(index);
  } else {
    TF_PLUGIN_RETURN_IF_ERROR(context->allocate_output(index, shape, output));
    if (context->device()->tensorflow_accelerator_device_info() == nullptr) {
      AskForHugePages((*output)->data(), bytes);
    }
  }
  return absl::OkStatus();
}

NativeKernel::NativeKernel(tf::OpKernelConstruction* context)
    : OpKernel(context), on_gpu_(context->device_type() == tf::DEVICE_GPU) {
  const std::string& error = ActiveInstructionSet().error;
  OP_REQUIRES(context, error.empty(), absl::FailedPreconditionError(error));
}

void NativeKernel::Compute(tf::OpKernelContext* context) {
  try {
    OP_REQUIRES_OK(context, Run(context));
  } catch (const std::bad_alloc&) {
    context->SetStatus(absl::ResourceExhaustedError(type_string() + " ran out of memory"));
  }
}

}  // namespace tf_plugin
