// Stands for the CUDA toolkit's cuda_fp16.h, which NVRTC comes without.
#ifndef TF_PLUGIN_CC_CORE_CUDA_HALF_DEVICE_H_
#define TF_PLUGIN_CC_CORE_CUDA_HALF_DEVICE_H_

#include <cstdint>

struct __half {
  uint16_t bits;
};

inline float __half2float(__half value) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
}

inline __half __float2half_rn(float value) {
  __half narrow;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(value));
  return narrow;
}

#endif  // TF_PLUGIN_CC_CORE_CUDA_HALF_DEVICE_H_
