// For scalar code that every instruction set and the CUDA kernels share. Once inlined, it is
// compiled with its caller's instructions.
#ifndef TF_PLUGIN_CC_CORE_RUNTIME_INLINE_H_
#define TF_PLUGIN_CC_CORE_RUNTIME_INLINE_H_

#define TF_PLUGIN_INLINE inline __attribute__((always_inline))
#define TF_PLUGIN_LIKELY(condition) __builtin_expect(!!(condition), 1)

#endif  // TF_PLUGIN_CC_CORE_RUNTIME_INLINE_H_
