// Loads numbers, and converts between how they are stored and how they are computed.
#ifndef TF_PLUGIN_CC_CORE_CUDA_NUMBERS_DEVICE_H_
#define TF_PLUGIN_CC_CORE_CUDA_NUMBERS_DEVICE_H_

#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#include "cc/core/runtime/inline.h"

namespace tf_plugin::cuda {

struct Bfloat16 {
  uint16_t bits;
};

// The type in which arithmetic on T is done.
template <class T>
using Wide = std::conditional_t<sizeof(T) <= 2 || std::is_same_v<T, float>, float, double>;

template <class T>
TF_PLUGIN_INLINE Wide<T> Widen(T value) {
  if constexpr (std::is_same_v<T, __half>) {
    return __half2float(value);
  } else if constexpr (std::is_same_v<T, Bfloat16>) {
    return __uint_as_float(uint32_t{value.bits} << 16);
  } else {
    return static_cast<Wide<T>>(value);
  }
}

// Loads from memory that the kernel never writes, which lets the load move ahead of stores.
template <class T>
TF_PLUGIN_INLINE T ReadOnly(const T* from) {
  if constexpr (std::is_same_v<T, __half> || std::is_same_v<T, Bfloat16>) {
    return {__ldg(&from->bits)};
  } else {
    return __ldg(from);
  }
}

// For floating-point types. It rounds to nearest even.
template <class T>
TF_PLUGIN_INLINE T Narrow(Wide<T> value) {
  if constexpr (std::is_same_v<T, __half>) {
    return __float2half_rn(value);
  } else if constexpr (std::is_same_v<T, Bfloat16>) {
    // GPUs before compute capability 8.0 have no instruction for this.
    if (value != value) return {0x7FC0};
    const uint32_t bits = __float_as_uint(value);
    return {static_cast<uint16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16)};
  } else {
    return value;
  }
}

}  // namespace tf_plugin::cuda

#endif  // TF_PLUGIN_CC_CORE_CUDA_NUMBERS_DEVICE_H_
