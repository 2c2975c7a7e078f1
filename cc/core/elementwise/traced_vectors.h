// A stand-in for Highway whose operations write LLVM instructions. After this header, the formulas
// in the "-inl.h" files are defined in tf_plugin::N_TRACED, and calling one generates its code.
#ifndef TF_PLUGIN_CC_CORE_ELEMENTWISE_TRACED_VECTORS_H_
#define TF_PLUGIN_CC_CORE_ELEMENTWISE_TRACED_VECTORS_H_

#include <cinttypes>
#include <cstdio>
#include <limits>
#include <optional>
#include <string>

#include "cc/core/elementwise/ir_builder.h"
#include "hwy/highway.h"

#undef HWY_NAMESPACE
#define HWY_NAMESPACE N_TRACED
#undef HWY_INLINE
#define HWY_INLINE inline
#undef HWY_NATIVE_FMA
#define HWY_NATIVE_FMA (!::hwy::N_TRACED::IsBaseline())
// This file has its own ExceptWhere and LaneByLane.
#define TF_PLUGIN_CC_CORE_SIMD_RARE_INL_H_

namespace hwy::N_TRACED {

using ::tf_plugin::Join;

inline tf_plugin::IrBuilder& Ir() { return tf_plugin::IrBuilder::Current(); }
inline bool IsBaseline() { return Ir().instruction_set == tf_plugin::InstructionSet::kBaseline; }

template <class Lane>
struct Tag {
  using T = Lane;
};
template <class D>
using TFromD = typename D::T;
template <class D>
using RebindToUnsigned = Tag<MakeUnsigned<TFromD<D>>>;

template <class T>
std::string LaneType() {
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? "float" : "double";
  return Join("i", std::is_same_v<T, bool> ? 1 : sizeof(T) * 8);
}

template <class T>
std::string VectorType() {
  return Join("<", Ir().lanes, " x ", LaneType<T>(), ">");
}

template <class T>
struct Vector {
  std::string name;
  std::optional<T> constant;  // Set if every lane is known to have this value.

  std::string Typed() const { return Join(VectorType<T>(), " ", name); }
};
template <class D>
using Vec = Vector<TFromD<D>>;
using Truth = Vector<bool>;

template <class D, class Number>
Vec<D> Set(D, Number number) {
  using T = TFromD<D>;
  const T value = static_cast<T>(number);
  char text[24];
  if constexpr (std::is_floating_point_v<T>) {
    std::snprintf(text, sizeof(text), "0x%016" PRIX64, BitCastScalar<uint64_t>(double{value}));
  } else {
    std::snprintf(text, sizeof(text), "%" PRIu64, uint64_t{value});
  }
  return {Join("splat (", LaneType<T>(), " ", text, ")"), value};
}

template <class D>
Vec<D> Zero(D d) {
  return Set(d, 0);
}
template <class D>
Vec<D> SignBit(D d) {
  return Set(d, -0.0);
}
template <class D>
Vec<D> Inf(D d) {
  return Set(d, std::numeric_limits<double>::infinity());
}
template <class D>
Vec<D> NaN(D d) {
  return Set(d, std::numeric_limits<double>::quiet_NaN());
}

template <class To, class From>
Vector<To> Convert(const char* instruction, const Vector<From>& x) {
  return {Ir().Compute(instruction, " ", x.Typed(), " to ", VectorType<To>())};
}

template <class D, class From>
Vec<D> BitCast(D, const Vector<From>& x) {
  return Convert<TFromD<D>>("bitcast", x);
}

template <class T, class Result = T>
Vector<Result> Binary(const char* instruction, const Vector<T>& x, const Vector<T>& y) {
  return {Ir().Compute(instruction, " ", x.Typed(), ", ", y.name)};
}

template <class T, class... Rest>
Vector<T> Intrinsic(const char* name, const Vector<T>& x, const Rest&... rest) {
  return {Ir().Compute("call ", VectorType<T>(), " @llvm.", name, "(", x.Typed(),
                       Join(", ", rest.Typed())..., ")")};
}

template <class T>
Vector<T> Bitwise(const char* instruction, const Vector<T>& x, const Vector<T>& y) {
  if constexpr (std::is_floating_point_v<T>) {
    const RebindToUnsigned<Tag<T>> du;
    return BitCast(Tag<T>(), Binary(instruction, BitCast(du, x), BitCast(du, y)));
  } else {
    return Binary(instruction, x, y);
  }
}

#define TF_PLUGIN_TRACE(name, ...)                    \
  template <class T>                                  \
  auto name(const Vector<T>& x, const Vector<T>& y) { \
    return __VA_ARGS__;                               \
  }
TF_PLUGIN_TRACE(Add, Binary(std::is_floating_point_v<T> ? "fadd" : "add", x, y))
TF_PLUGIN_TRACE(Sub, Binary(std::is_floating_point_v<T> ? "fsub" : "sub", x, y))
TF_PLUGIN_TRACE(Mul, Binary("fmul", x, y))
TF_PLUGIN_TRACE(Div, Binary("fdiv", x, y))
TF_PLUGIN_TRACE(And, Bitwise("and", x, y))
TF_PLUGIN_TRACE(Or, Bitwise("or", x, y))
TF_PLUGIN_TRACE(Xor, Bitwise("xor", x, y))
TF_PLUGIN_TRACE(Lt, Binary<T, bool>(std::is_floating_point_v<T> ? "fcmp olt" : "icmp ult", x, y))
TF_PLUGIN_TRACE(Le, Binary<T, bool>("fcmp ole", x, y))
TF_PLUGIN_TRACE(Gt, Lt(y, x))
TF_PLUGIN_TRACE(Ge, Le(y, x))
TF_PLUGIN_TRACE(CopySign, Intrinsic("copysign", x, y))
TF_PLUGIN_TRACE(CopySignToAbs, Or(x, And(y, SignBit(Tag<T>()))))
#undef TF_PLUGIN_TRACE

// Constants are followed only as far as Pow needs, to see that its exponent is a plain one.
template <class T>
Truth Eq(const Vector<T>& x, const Vector<T>& y) {
  if (x.constant && y.constant) return Set(Tag<bool>(), *x.constant == *y.constant);
  return Binary<T, bool>(std::is_floating_point_v<T> ? "fcmp oeq" : "icmp eq", x, y);
}

inline Truth Or(const Truth& x, const Truth& y) {
  return x.constant ? (*x.constant ? x : y) : Binary("or", x, y);
}

template <class D>
bool AllTrue(D, const Truth& x) {
  return x.constant.value_or(false);
}

inline Truth Not(const Truth& x) { return Xor(x, Set(Tag<bool>(), true)); }
inline Truth AndNot(const Truth& x, const Truth& y) { return And(Not(x), y); }

template <class T>
Vector<T> IfThenElse(const Truth& condition, const Vector<T>& yes, const Vector<T>& no) {
  if (condition.constant) return *condition.constant ? yes : no;
  return {Ir().Compute("select ", condition.Typed(), ", ", yes.Typed(), ", ", no.Typed())};
}

template <class T>
Vector<T> IfThenElseZero(const Truth& condition, const Vector<T>& yes) {
  return IfThenElse(condition, yes, Zero(Tag<T>()));
}

template <class T>
Vector<T> IfThenZeroElse(const Truth& condition, const Vector<T>& no) {
  return IfThenElse(condition, Zero(Tag<T>()), no);
}

template <class T>
Vector<T> IfNegativeThenElse(const Vector<T>& x, const Vector<T>& yes, const Vector<T>& no) {
  using Bits = MakeUnsigned<T>;
  return IfThenElse(Binary<Bits, bool>("icmp slt", BitCast(Tag<Bits>(), x), Zero(Tag<Bits>())), yes,
                    no);
}

template <class T>
Vector<T> Max(const Vector<T>& x, const Vector<T>& y) {
  return IfThenElse(Gt(x, y), x, y);
}
template <class T>
Vector<T> Min(const Vector<T>& x, const Vector<T>& y) {
  return IfThenElse(Lt(x, y), x, y);
}
template <class T>
Vector<T> Neg(const Vector<T>& x) {
  return {Ir().Compute("fneg ", x.Typed())};
}
template <class T>
Vector<T> Abs(const Vector<T>& x) {
  return Intrinsic("fabs", x);
}
template <class T>
Vector<T> Sqrt(const Vector<T>& x) {
  return Intrinsic("sqrt", x);
}
template <class T>
Truth IsNaN(const Vector<T>& x) {
  return Binary<T, bool>("fcmp uno", x, x);
}
template <class T>
Truth IsFinite(const Vector<T>& x) {
  return Lt(Abs(x), Inf(Tag<T>()));
}
template <int kBits, class T>
Vector<T> ShiftLeft(const Vector<T>& x) {
  return Binary("shl", x, Set(Tag<T>(), kBits));
}
template <int kBits, class T>
Vector<T> ShiftRight(const Vector<T>& x) {
  return Binary("lshr", x, Set(Tag<T>(), kBits));
}

template <class T>
Vector<T> MulAdd(const Vector<T>& x, const Vector<T>& y, const Vector<T>& z) {
  return IsBaseline() ? Add(Mul(x, y), z) : Intrinsic("fma", x, y, z);
}

template <class T>
Vector<T> NegMulAdd(const Vector<T>& x, const Vector<T>& y, const Vector<T>& z) {
  return MulAdd(Neg(x), y, z);
}

// SSE2 cannot round, and LLVM would call the C library for each lane.
template <class T>
Vector<T> Round(const Vector<T>& x) {
  if (!IsBaseline()) return Intrinsic("roundeven", x);
  const auto large = Set(Tag<T>(), 1 / std::numeric_limits<T>::epsilon());
  return IfThenElse(Lt(Abs(x), large), CopySign(Sub(Add(Abs(x), large), large), x), x);
}

template <class T>
Vector<T> Floor(const Vector<T>& x) {
  if (!IsBaseline()) return Intrinsic("floor", x);
  return Sub(Round(x), IfThenElseZero(Gt(Round(x), x), Set(Tag<T>(), 1)));
}

template <class T>
Vector<T> Ceil(const Vector<T>& x) {
  return Neg(Floor(Neg(x)));
}

}  // namespace hwy::N_TRACED

namespace tf_plugin::N_TRACED {
namespace hn = hwy::N_TRACED;

template <class D, class Other>
hn::Vec<D> ExceptWhere(D, const hn::Truth& rare, const hn::Vec<D>& usual, const Other& other) {
  IrBuilder& ir = hn::Ir();
  const std::string from = ir.block(), detour = ir.NewName(), after = ir.NewName();
  const std::string any = ir.Do("call i1 @llvm.vector.reduce.or(", rare.Typed(), ")");
  ir.Line("br i1 ", any, ", label ", detour, ", label ", after,
          ", !prof !{!\"branch_weights\", i32 1, i32 1000}");
  hn::Vec<D> mended;
  const std::string end =
      ir.Branch(detour, after, [&] { mended = hn::IfThenElse(rare, other(), usual); });
  ir.StartBlock(after);
  return {ir.Do("phi ", hn::VectorType<hn::TFromD<D>>(), " [", usual.name, ", ", from, "], [",
                mended.name, ", ", end, "]")};
}

template <class T>
void ApplyToLanes(T (*function)(T, T), T* x, const T* y, int64_t lanes) {
  for (int64_t i = 0; i < lanes; ++i) x[i] = function(x[i], y[i]);
}

// The function being written must have room for a vector at each of %first and %second.
template <class D, class T = hn::TFromD<D>>
hn::Vec<D> LaneByLane(D, T (*function)(T, T), const hn::Vec<D>& x, const hn::Vec<D>& y) {
  IrBuilder& ir = hn::Ir();
  const auto address = [](auto* code) {
    return Join("inttoptr (i64 ", reinterpret_cast<uintptr_t>(code), " to ptr)");
  };
  ir.Line("store ", x.Typed(), ", ptr %first, align 16");
  ir.Line("store ", y.Typed(), ", ptr %second, align 16");
  ir.Line("call void ", address(ApplyToLanes<T>), "(ptr ", address(function),
          ", ptr %first, ptr %second, i64 ", ir.lanes, ")");
  return {ir.Do("load ", hn::VectorType<T>(), ", ptr %first, align 16")};
}

}  // namespace tf_plugin::N_TRACED

#endif  // TF_PLUGIN_CC_CORE_ELEMENTWISE_TRACED_VECTORS_H_
