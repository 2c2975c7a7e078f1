// Loads and stores that convert between how numbers are stored and how they are computed.
#if defined(TF_PLUGIN_CC_CORE_SIMD_WIDEN_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_SIMD_WIDEN_INL_H_
#undef TF_PLUGIN_CC_CORE_SIMD_WIDEN_INL_H_
#else
#define TF_PLUGIN_CC_CORE_SIMD_WIDEN_INL_H_
#endif

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// The type in which arithmetic on T is done.
template <class T>
using Wide = std::conditional_t<sizeof(T) <= 2 || std::is_same_v<T, float>, float, double>;

template <class D, class T>
HWY_INLINE hn::Vec<D> LoadWide(D d, const T* from) {
  [[maybe_unused]] const hn::RebindToUnsigned<D> du;
  if constexpr (std::is_same_v<T, hn::TFromD<D>>) {
    return hn::LoadU(d, from);
  } else if constexpr (std::is_integral_v<T>) {
    const hn::RebindToSigned<D> di;
    return hn::ConvertTo(d, hn::PromoteTo(di, hn::LoadU(hn::Rebind<T, D>(), from)));
  } else {
    const auto stored = hn::LoadU(hn::Rebind<T, D>(), from);
    auto wide = hn::PromoteTo(d, stored);
    if constexpr (std::is_same_v<T, hwy::float16_t> && HWY_TARGET == HWY_SSE2) {
      // Highway's emulation reads infinities and NaN as numbers from 65536 up.
      const auto special = hn::Ge(hn::Abs(wide), hn::Set(d, 65536.0f));
      wide = hn::Or(wide, hn::IfThenElseZero(special, hn::BitCast(d, hn::Set(du, 0x7F800000))));
    }
    return wide;
  }
}

// Floats round to nearest even; integers truncate, and `value` must be within their range.
template <class D, class T>
HWY_INLINE void StoreNarrow(hn::Vec<D> value, D d, T* to) {
  [[maybe_unused]] const hn::Rebind<T, D> stored;
  if constexpr (std::is_same_v<T, hn::TFromD<D>>) {
    hn::StoreU(value, d, to);
  } else if constexpr (std::is_integral_v<T>) {
    const hn::RebindToSigned<D> di;
    hn::StoreU(hn::DemoteTo(stored, hn::ConvertInRangeTo(di, value)), stored, to);
  } else {
    hn::StoreU(hn::DemoteTo(stored, value), stored, to);
  }
}

// As LoadWide, for `count` elements only; the other lanes are zero.
template <class D, class T>
HWY_INLINE hn::Vec<D> LoadWideN(D d, const T* from, size_t count) {
  T padded[hn::MaxLanes(D())] = {};
  std::memcpy(static_cast<void*>(padded), from, count * sizeof(T));
  return LoadWide(d, padded);
}

template <class D, class T>
HWY_INLINE void StoreNarrowN(hn::Vec<D> value, D d, T* to, size_t count) {
  T padded[hn::MaxLanes(D())];
  StoreNarrow(value, d, padded);
  std::memcpy(static_cast<void*>(to), padded, count * sizeof(T));
}

template <class T>
HWY_INLINE Wide<T> Widen(T value) {
  if constexpr (hwy::IsSpecialFloat<T>()) {
    return hn::GetLane(LoadWide(hn::CappedTag<float, 1>(), &value));
  } else {
    return static_cast<Wide<T>>(value);
  }
}

// Integers truncate, and `value` must be within their range.
template <class T>
HWY_INLINE T Narrow(Wide<T> value) {
  if constexpr (hwy::IsSpecialFloat<T>()) {
    const hn::CappedTag<float, 1> d;
    T narrow;
    StoreNarrow(hn::Set(d, value), d, &narrow);
    return narrow;
  } else {
    return static_cast<T>(value);
  }
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
