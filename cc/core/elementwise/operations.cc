#include "cc/core/elementwise/operations.h"

#include <cmath>

#include "cc/core/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/core/elementwise/operations.cc"
#include "hwy/foreach_target.h"

#include "cc/core/simd/erf-inl.h"
#include "cc/core/simd/logarithm-inl.h"
#include "cc/core/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {

template <class D>
HWY_INLINE hn::Vec<D> Pow(D d, hn::Vec<D> x, hn::Vec<D> y) {
  using T = hn::TFromD<D>;
  const auto squared = hn::Eq(y, hn::Set(d, 2)), cubed = hn::Eq(y, hn::Set(d, 3));
  const auto plain = hn::Or(hn::Or(squared, cubed), hn::Eq(y, hn::Set(d, 1)));
  const auto square = hn::Mul(x, x);
  const auto product =
      hn::IfThenElse(squared, square, hn::IfThenElse(cubed, hn::Mul(square, x), x));
  if (hn::AllTrue(d, plain)) return product;
  T bases[kLanesOf<T>], exponents[kLanesOf<T>];
  hn::StoreU(x, d, bases);
  hn::StoreU(y, d, exponents);
  for (int64_t i = 0; i < kLanesOf<T>; ++i) bases[i] = std::pow(bases[i], exponents[i]);
  return hn::IfThenElse(plain, product, hn::LoadU(d, bases));
}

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
  X(softplus, 1, kSlow, hn::Add(AtLeast(x, zero), Log1p(d, Decay(d, x))))              \
  X(softsign, 1, kQuick, hn::Div(x, hn::Add(hn::Abs(x), one)))                         \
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

// One copy of the loop's body serves the tail too, which halves the code.
template <int kArity, bool kPrefetches, class T, class Body>
HWY_INLINE void Map(const T* const* operands, T* out, int64_t size, const T* const* ahead,
                    const Body& body) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = kLanesOf<T>;
  const T *x = operands[0], *y = operands[kArity > 1], *z = operands[kArity - 1];
  const T *first_ahead = kPrefetches ? ahead[0] : nullptr,
          *second_ahead = kPrefetches ? ahead[1] : nullptr;
  int64_t whole = size / kLanes * kLanes;
  T tail[4][kLanes];
  for (T* to = out;; to = tail[3]) {
#pragma GCC unroll 2
    for (int64_t i = 0; i < whole; i += kLanes) {
      if constexpr (kPrefetches) {
        __builtin_prefetch(first_ahead + i);
        __builtin_prefetch(second_ahead + i);
      }
      hn::StoreU(body(hn::LoadU(d, x + i), hn::LoadU(d, y + i), hn::LoadU(d, z + i)), d, to + i);
    }
    const int64_t left = size % kLanes;
    if (to != out) hn::StoreN(hn::LoadU(d, to), d, out + size - left, left);
    if (to != out || left == 0) return;
    int index = 0;
    for (const T** operand : {&x, &y, &z}) {
      hn::StoreU(hn::LoadN(d, *operand + whole, left), d, tail[index]);
      *operand = tail[index++];
    }
    whole = kLanes;
  }
}

#define TF_PLUGIN_DEFINE(name, arity, slow, ...)                                                \
  template <class T>                                                                            \
  void Evaluate_##name(const T* const* operands, T* out, int64_t size, const T* const* ahead) { \
    Map<arity, slow>(operands, out, size, ahead, [](auto x, auto y, auto z) HWY_ATTR {          \
      const hn::ScalableTag<T> d;                                                               \
      [[maybe_unused]] const auto zero = hn::Zero(d), one = hn::Set(d, 1);                      \
      return __VA_ARGS__;                                                                       \
    });                                                                                         \
  }
TF_PLUGIN_OPERATIONS(TF_PLUGIN_DEFINE)

template <class T>
const std::vector<Operation<T>>& Table() {
#define TF_PLUGIN_LIST(name, arity, slow, ...) {#name, arity, slow, Evaluate_##name<T>},
  static const auto* const table =
      new std::vector<Operation<T>>{TF_PLUGIN_OPERATIONS(TF_PLUGIN_LIST)};
  return *table;
}

template <class T>
T SumOf(const T* values, int64_t size) {
  const hn::ScalableTag<T> d;
  auto sum = hn::Zero(d);
  ForEachVector<T>(size, [&](auto v) HWY_ATTR { sum = hn::Add(sum, v.Load(values)); });
  return hn::ReduceSum(d, sum);
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_plugin {

template <class T>
const std::vector<Operation<T>>& Operations(InstructionSet instruction_set) {
  return TF_PLUGIN_DISPATCH(instruction_set, Table<T>)();
}

int FindOperation(std::string_view name) {
  const auto& table = HWY_STATIC_DISPATCH(Table<float>)();
  for (size_t i = 0; i < table.size(); ++i) {
    if (table[i].name == name) return static_cast<int>(i);
  }
  return -1;
}

template <class T>
T Sum(const T* values, int64_t size, InstructionSet instruction_set) {
  return TF_PLUGIN_DISPATCH(instruction_set, SumOf<T>)(values, size);
}

template const std::vector<Operation<float>>& Operations(InstructionSet);
template const std::vector<Operation<double>>& Operations(InstructionSet);
template float Sum(const float*, int64_t, InstructionSet);
template double Sum(const double*, int64_t, InstructionSet);

}  // namespace tf_plugin
#endif
