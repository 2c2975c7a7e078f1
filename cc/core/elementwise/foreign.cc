#include "cc/core/elementwise/foreign.h"

#include <algorithm>
#include <cstring>

#include "cc/core/elementwise/region.h"
#include "hwy/base.h"

#if !defined(__x86_64__) && !defined(__aarch64__)
#error "Invoke relies on the calling conventions of x86-64 and AArch64."
#endif

namespace tf_plugin {
namespace {

// The x86-64 and AArch64 calling conventions both hand out integer and floating-point registers
// separately, each in order. Both keep a float in the low half of a double's register, and let a
// function ignore further arguments. So one signature can call every function with up to eight
// arguments of each kind.
using Word = intptr_t;
using AnyFunction = int (*)(Word, Word, Word, Word, Word, Word, Word, Word, double, double, double,
                            double, double, double, double, double);

template <class T, class Operand = T>
int Invoke(const ForeignFunction& function, const Operand* const* operands, T* out, int64_t size) {
  Word words[kMostForeignArguments] = {}, *word = words;
  double reals[kMostForeignArguments] = {}, *real = reals;
  const auto pass_real = [&](T value) { std::memcpy(real++, &value, sizeof(T)); };
  for (const ForeignArgument& argument : function.arguments) {
    switch (argument.kind) {
      case ForeignArgument::kOperand:
        *word++ = reinterpret_cast<Word>(operands[argument.integer]);
        break;
      case ForeignArgument::kScalarOperand:
        pass_real(*static_cast<const T*>(operands[argument.integer]));
        break;
      case ForeignArgument::kOperandList:
        *word++ = reinterpret_cast<Word>(operands);
        break;
      case ForeignArgument::kOut:
        *word++ = reinterpret_cast<Word>(out);
        break;
      case ForeignArgument::kLength:
        *word++ = size;
        break;
      case ForeignArgument::kInteger:
        *word++ = argument.integer;
        break;
      case ForeignArgument::kReal:
        pass_real(static_cast<T>(argument.real));
    }
  }
  std::unique_lock<std::mutex> lock;
  if (function.lock) lock = std::unique_lock(*function.lock);
  // The pointer is read on each call, because a library may change it after the first.
  void* const address =
      function.indirect ? *static_cast<void**>(function.address) : function.address;
  const int status = reinterpret_cast<AnyFunction>(address)(
      words[0], words[1], words[2], words[3], words[4], words[5], words[6], words[7], reals[0],
      reals[1], reals[2], reals[3], reals[4], reals[5], reals[6], reals[7]);
  return function.returns_status ? status : 0;
}

// Calls the function on aligned, padded copies. The padding repeats the last element, so that it is
// in the function's domain.
template <class T>
int InvokeOnCopies(const ForeignFunction& function, const T* const* operands, T* out,
                   int64_t size) {
  const int64_t padded = hwy::RoundUpTo(size, function.limits.length_multiple);
  const int64_t alignment = std::max<int64_t>(function.limits.alignment, sizeof(T));
  const int64_t stride = hwy::RoundUpTo(padded, alignment / sizeof(T));
  const std::unique_ptr<T[]> storage(new T[(function.arity + 1) * stride + alignment / sizeof(T)]);
  T* next = reinterpret_cast<T*>(hwy::RoundUpTo(reinterpret_cast<Word>(storage.get()), alignment));
  const T* copies[kMostOperands];
  for (size_t k = 0; k < function.arity; ++k, next += stride) {
    std::fill(std::copy_n(operands[k], size, next), next + padded, operands[k][size - 1]);
    copies[k] = next;
  }
  const int status = Invoke(function, copies, next, padded);
  std::copy_n(next, size, out);
  return status;
}

}  // namespace

template <class T>
int CallForeign(const ForeignFunction& function, const T* const* operands, T* out, int64_t size) {
  const auto [multiple, max_length, alignment] = function.limits;
  for (int64_t done = 0; done < size;) {
    const T* pieces[kMostOperands];
    Word address_bits = reinterpret_cast<Word>(out + done);
    for (size_t k = 0; k < function.arity; ++k) {
      pieces[k] = operands[k] + done;
      address_bits |= reinterpret_cast<Word>(pieces[k]);
    }
    const int64_t whole = std::min(size - done, max_length) / multiple * multiple;
    const int64_t count = whole > 0 ? whole : size - done;
    const bool fits = whole > 0 && address_bits % alignment == 0;
    const int status = fits ? Invoke(function, pieces, out + done, count)
                            : InvokeOnCopies(function, pieces, out + done, count);
    if (status != 0) return status;
    done += count;
  }
  return 0;
}

template <class T>
int CallForeignOnce(const ForeignFunction& function, const void* const* operands) {
  return Invoke<T, void>(function, operands, nullptr, 0);
}

template int CallForeignOnce<float>(const ForeignFunction&, const void* const*);
template int CallForeignOnce<double>(const ForeignFunction&, const void* const*);
template int CallForeign(const ForeignFunction&, const float* const*, float*, int64_t);
template int CallForeign(const ForeignFunction&, const double* const*, double*, int64_t);

}  // namespace tf_plugin
