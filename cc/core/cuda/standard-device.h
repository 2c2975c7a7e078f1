// NVRTC comes without headers. This stands for the few names that the kernels take from the C++
// library.
#ifndef TF_PLUGIN_CC_CORE_CUDA_STANDARD_DEVICE_H_
#define TF_PLUGIN_CC_CORE_CUDA_STANDARD_DEVICE_H_

using int8_t = signed char;
using uint8_t = unsigned char;
using int16_t = short;
using uint16_t = unsigned short;
using int32_t = int;
using uint32_t = unsigned;
using int64_t = long;
using uint64_t = unsigned long;

namespace std {

using ::abs;
using ::copysign;
using ::fma;
using ::fmod;
using ::isfinite;
using ::sqrt;

template <class T>
constexpr T min(T a, T b) {
  return b < a ? b : a;
}

template <class T>
constexpr T max(T a, T b) {
  return a < b ? b : a;
}

template <class T>
constexpr T clamp(T value, T least, T most) {
  return min(max(value, least), most);
}

template <class A, class B>
inline constexpr bool is_same_v = false;
template <class T>
inline constexpr bool is_same_v<T, T> = true;

template <class T>
inline constexpr bool is_integral_v =
    !__is_class(T) && !is_same_v<T, float> && !is_same_v<T, double>;

template <bool kCondition, class Then, class Else>
struct conditional {
  using type = Then;
};
template <class Then, class Else>
struct conditional<false, Then, Else> {
  using type = Else;
};
template <bool kCondition, class Then, class Else>
using conditional_t = typename conditional<kCondition, Then, Else>::type;

// For integers only.
template <class T>
struct numeric_limits {
  static constexpr bool is_signed = static_cast<T>(-1) < static_cast<T>(1);
  static constexpr T max() { return ~uint64_t{0} >> (64 - 8 * sizeof(T) + is_signed); }
  static constexpr T min() { return is_signed ? -max() - 1 : 0; }
};

}  // namespace std

#endif  // TF_PLUGIN_CC_CORE_CUDA_STANDARD_DEVICE_H_
