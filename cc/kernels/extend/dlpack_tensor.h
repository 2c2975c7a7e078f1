// Describes a tensor as DLPack does. tf_plugin/extend/include/dlpack/dlpack.h is the user's side.
#ifndef TF_PLUGIN_CC_KERNELS_EXTEND_DLPACK_TENSOR_H_
#define TF_PLUGIN_CC_KERNELS_EXTEND_DLPACK_TENSOR_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "tensorflow/core/framework/tensor.h"
#include "tensorflow/core/framework/types.h"

namespace tf_plugin {

// DLPack's code for the kind of number, if it has one.
inline std::optional<uint8_t> DlpackType(tensorflow::DataType type) {
  namespace tf = ::tensorflow;
  switch (type) {
    case tf::DT_INT8:
    case tf::DT_INT16:
    case tf::DT_INT32:
    case tf::DT_INT64:
      return 0;
    case tf::DT_UINT8:
    case tf::DT_UINT16:
    case tf::DT_UINT32:
    case tf::DT_UINT64:
      return 1;
    case tf::DT_HALF:
    case tf::DT_FLOAT:
    case tf::DT_DOUBLE:
      return 2;
    case tf::DT_BFLOAT16:
      return 4;
    case tf::DT_COMPLEX64:
    case tf::DT_COMPLEX128:
      return 5;
    case tf::DT_BOOL:
      return 6;
    default:
      return std::nullopt;
  }
}

class DlpackTensor {
 public:
  // The tensor must have a `DlpackType`, and outlive this.
  explicit DlpackTensor(const tensorflow::Tensor& tensor)
      : shape_(tensor.dims()), strides_(tensor.dims()) {
    uint64_t stride = 1;  // Unsigned, because the sizes of an empty tensor may overflow.
    for (int axis = tensor.dims() - 1; axis >= 0; stride *= shape_[axis--]) {
      shape_[axis] = tensor.dim_size(axis);
      strides_[axis] = stride;
    }
    fields_.data = tensor.data();
    fields_.ndim = tensor.dims();
    fields_.code = *DlpackType(tensor.dtype());
    fields_.bits = 8 * tensorflow::DataTypeSize(tensor.dtype());
    fields_.shape = shape_.data();
    fields_.strides = strides_.data();
  }
  DlpackTensor(const DlpackTensor&) = delete;

  // Points to a DLTensor.
  const void* get() const { return &fields_; }

 private:
  std::vector<int64_t> shape_, strides_;
  struct {
    void* data;
    int32_t device_type = 1, device_id = 0;  // The CPU.
    int32_t ndim;
    uint8_t code, bits;
    uint16_t lanes = 1;
    int64_t *shape, *strides;
    uint64_t byte_offset = 0;
  } fields_;
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_KERNELS_EXTEND_DLPACK_TENSOR_H_
