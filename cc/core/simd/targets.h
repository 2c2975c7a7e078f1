// Include before any Highway header: limits the targets that a source file is compiled for, and
// picks among them. Highway's own dispatch needs its targets.cc, which TensorFlow does not ship.
#ifndef TF_PLUGIN_CC_CORE_SIMD_TARGETS_H_
#define TF_PLUGIN_CC_CORE_SIMD_TARGETS_H_

#include "cc/core/simd/instruction_set.h"

#define HWY_DISABLE_PCLMUL_AES
#define HWY_DISABLED_TARGETS \
  (~(HWY_SSE2 | HWY_AVX2 | HWY_AVX3 | HWY_NEON_WITHOUT_AES | HWY_EMU128 | HWY_SCALAR))

// The copy of HWY_NAMESPACE::function that was compiled for `instruction_set`.
#if defined(__x86_64__)
#define TF_PLUGIN_DISPATCH(instruction_set, function)                            \
  ((instruction_set) == ::tf_plugin::InstructionSet::kAvx512 ? &N_AVX3::function \
   : (instruction_set) == ::tf_plugin::InstructionSet::kAvx2 ? &N_AVX2::function \
                                                             : &HWY_STATIC_DISPATCH(function))
#else
#define TF_PLUGIN_DISPATCH(instruction_set, function) \
  [](::tf_plugin::InstructionSet) { return &HWY_STATIC_DISPATCH(function); }(instruction_set)
#endif

#endif  // TF_PLUGIN_CC_CORE_SIMD_TARGETS_H_
