// The types that arrays handed to the core can hold.
#ifndef TF_PLUGIN_CC_CORE_RUNTIME_ELEMENT_TYPE_H_
#define TF_PLUGIN_CC_CORE_RUNTIME_ELEMENT_TYPE_H_

namespace tf_plugin {

enum class ElementType {
  kUint8,
  kInt8,
  kUint16,
  kInt16,
  kInt32,
  kInt64,
  kFloat16,
  kBfloat16,
  kFloat32,
  kFloat64
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_RUNTIME_ELEMENT_TYPE_H_
