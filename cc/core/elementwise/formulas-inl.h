// The mathematics of every element-wise op. The interpreter runs these formulas on Highway's
// vectors, and the code generator runs them on traced_vectors.h's, so the two give the same bits.
#if defined(TF_PLUGIN_CC_CORE_ELEMENTWISE_FORMULAS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_ELEMENTWISE_FORMULAS_INL_H_
#undef TF_PLUGIN_CC_CORE_ELEMENTWISE_FORMULAS_INL_H_
#else
#define TF_PLUGIN_CC_CORE_ELEMENTWISE_FORMULAS_INL_H_
#endif

#include "cc/core/simd/erf-inl.h"
#include "cc/core/simd/power-inl.h"
#include "cc/core/simd/rounding-inl.h"
#include "cc/core/simd/trigonometry-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {

constexpr bool kQuick = false, kSlow = true;

// Each operation has a name, an arity, a speed, and an expression in the operands x, y and z.
#define TF_PLUGIN_OPERATIONS(X)                                                        \
  X(stop_gradient, 1, kQuick, x)                                                       \
  X(add, 2, kQuick, hn::Add(x, y))                                                     \
  X(subtract, 2, kQuick, hn::Sub(x, y))                                                \
  X(multiply, 2, kQuick, hn::Mul(x, y))                                                \
  X(multiply_no_nan, 2, kQuick, hn::IfThenZeroElse(hn::Eq(y, zero), hn::Mul(x, y)))    \
  X(divide, 2, kQuick, hn::Div(x, y))                                                  \
  X(divide_no_nan, 2, kQuick, hn::IfThenZeroElse(hn::Eq(y, zero), hn::Div(x, y)))      \
  X(squared_difference, 2, kQuick, hn::Mul(hn::Sub(x, y), hn::Sub(x, y)))              \
  X(pow, 2, kSlow, Pow(d, x, y))                                                       \
  X(floormod, 2, kSlow, FloorMod(d, x, y))                                             \
  X(xlogy, 2, kSlow, hn::IfThenElse(hn::Eq(x, zero), x, hn::Mul(x, Log(d, y))))        \
  X(maximum, 2, kQuick, hn::IfThenElse(hn::IsNaN(y), y, AtLeast(x, y)))                \
  X(minimum, 2, kQuick, hn::IfThenElse(hn::IsNaN(y), y, AtMost(x, y)))                 \
  X(negative, 1, kQuick, hn::Neg(x))                                                   \
  X(abs, 1, kQuick, hn::Abs(x))                                                        \
  X(sign, 1, kQuick,                                                                   \
    hn::IfThenElse(hn::Gt(hn::Abs(x), zero), hn::CopySignToAbs(one, x), hn::Abs(x)))   \
  X(square, 1, kQuick, hn::Mul(x, x))                                                  \
  X(sqrt, 1, kQuick, hn::Sqrt(x))                                                      \
  X(rsqrt, 1, kQuick, hn::Div(one, hn::Sqrt(x)))                                       \
  X(reciprocal, 1, kQuick, hn::Div(one, x))                                            \
  X(floor, 1, kQuick, hn::CopySign(hn::Floor(x), x))                                   \
  X(ceil, 1, kQuick, hn::CopySign(hn::Ceil(x), x))                                     \
  X(round, 1, kQuick, hn::CopySign(hn::Round(x), x))                                   \
  X(exp, 1, kSlow, Exp(d, x))                                                          \
  X(expm1, 1, kSlow, Expm1(d, x))                                                      \
  X(log, 1, kSlow, Log(d, x))                                                          \
  X(log1p, 1, kSlow, Log1p(d, x))                                                      \
  X(sin, 1, kSlow, Sine<false>(d, x))                                                  \
  X(cos, 1, kSlow, Sine<true>(d, x))                                                   \
  X(atan, 1, kSlow, Atan(d, x))                                                        \
  X(atan2, 2, kSlow, Atan2(d, x, y))                                                   \
  X(sinh, 1, kSlow, Sinh(d, x))                                                        \
  X(cosh, 1, kSlow, Cosh(d, x))                                                        \
  X(tanh, 1, kSlow, Tanh(d, x))                                                        \
  X(sigmoid, 1, kSlow, Sigmoid(d, x))                                                  \
  X(erf, 1, kSlow, Erf(d, x))                                                          \
  X(erfc, 1, kSlow, Erfc(d, x))                                                        \
  X(relu, 1, kQuick, AtLeast(x, zero))                                                 \
  X(relu6, 1, kQuick, AtMost(AtLeast(x, zero), hn::Set(d, 6)))                         \
  X(leaky_relu, 2, kQuick, hn::IfThenElse(hn::Gt(x, zero), x, hn::Mul(x, y)))          \
  X(elu, 1, kSlow, hn::IfThenElse(hn::Lt(x, zero), Expm1(d, AtMost(x, zero)), x))      \
  X(selu, 1, kSlow,                                                                    \
    hn::IfThenElse(hn::Lt(x, zero),                                                    \
                   hn::Mul(Expm1(d, AtMost(x, zero)), hn::Set(d, 1.7580993408473768)), \
                   hn::Mul(x, hn::Set(d, 1.0507009873554805))))                        \
  X(softplus, 1, kSlow, hn::Add(AtLeast(x, zero), Log1pOfFraction(d, Decay(d, x))))    \
  X(softsign, 1, kQuick, hn::Div(x, hn::Add(hn::Abs(x), one)))                         \
  X(to_float16, 1, kQuick, RoundToFloat16(d, x))                                       \
  X(to_bfloat16, 1, kQuick, RoundToBfloat16(d, x))                                     \
  X(is_nan, 1, kQuick, hn::IfThenElseZero(hn::IsNaN(x), one))                          \
  X(is_inf, 1, kQuick, hn::IfThenElseZero(hn::Eq(hn::Abs(x), hn::Inf(d)), one))        \
  X(is_finite, 1, kQuick, hn::IfThenElseZero(hn::IsFinite(x), one))                    \
  X(equal, 2, kQuick, hn::IfThenElseZero(hn::Eq(x, y), one))                           \
  X(not_equal, 2, kQuick, hn::IfThenZeroElse(hn::Eq(x, y), one))                       \
  X(less, 2, kQuick, hn::IfThenElseZero(hn::Lt(x, y), one))                            \
  X(less_equal, 2, kQuick, hn::IfThenElseZero(hn::Le(x, y), one))                      \
  X(greater, 2, kQuick, hn::IfThenElseZero(hn::Gt(x, y), one))                         \
  X(greater_equal, 2, kQuick, hn::IfThenElseZero(hn::Ge(x, y), one))                   \
  X(logical_and, 2, kQuick, hn::And(x, y))                                             \
  X(logical_or, 2, kQuick, hn::Or(x, y))                                               \
  X(logical_not, 1, kQuick, hn::Sub(one, x))                                           \
  X(where, 3, kQuick, hn::IfThenElse(hn::Eq(x, zero), z, y))

#define TF_PLUGIN_DEFINE_FORMULA(name, arity, slow, ...)                                \
  template <class D>                                                                    \
  HWY_INLINE hn::Vec<D> Formula_##name(D d, hn::Vec<D> x, hn::Vec<D> y, hn::Vec<D> z) { \
    [[maybe_unused]] const auto zero = hn::Zero(d), one = hn::Set(d, 1);                \
    return __VA_ARGS__;                                                                 \
  }
TF_PLUGIN_OPERATIONS(TF_PLUGIN_DEFINE_FORMULA)

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
