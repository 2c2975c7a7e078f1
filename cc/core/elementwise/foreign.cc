#include "cc/core/elementwise/foreign.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "cc/core/elementwise/region.h"
#include "hwy/base.h"

#if !defined(__x86_64__) && !defined(__aarch64__)
#error "Invoke relies on the calling conventions of x86-64 and AArch64."
#endif

namespace tf_plugin {
namespace {

// The x86-64 and AArch64 calling conventions both hand out integer and floating-point registers
// separately, each in order. Both keep a float in the low half of a double's register, and let a
// function ignore further arguments. With at most eight floating-point arguments, only the others
// reach the stack, a word each. So one signature can call every function within these limits.
using Word = intptr_t;
constexpr size_t kMostWords = 32, kMostReals = 8;

template <size_t... kWords>
Word CallAddress(void* address, const Word* words, const double* reals,
                 std::index_sequence<kWords...>) {
  using Any = Word (*)(double, double, double, double, double, double, double, double,
                       decltype(static_cast<Word>(kWords))...);
  return reinterpret_cast<Any>(address)(reals[0], reals[1], reals[2], reals[3], reals[4], reals[5],
                                        reals[6], reals[7], words[kWords]...);
}

// Python cannot raise an error whose text is not UTF-8, so each stray byte becomes '?'.
std::string AsUtf8(const char* message) {
  std::string text;
  for (auto* next = reinterpret_cast<const unsigned char*>(message); *next != 0;) {
    const int lead = *next;
    const int length = lead < 0x80                  ? 1
                       : lead < 0xC2 || lead > 0xF4 ? 0
                                                    : 2 + (lead >= 0xE0) + (lead >= 0xF0);
    int low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    int high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    int valid = 1;
    for (; valid < length && next[valid] >= low && next[valid] <= high; ++valid)
      low = 0x80, high = 0xBF;
    text += valid == length ? std::string(next, next + valid) : "?";
    next += valid;
  }
  return text;
}

template <class T, class Operand = T>
std::string Invoke(const ForeignFunction& function, const Operand* const* operands, T* out,
                   int64_t size) {
  Word words[kMostWords] = {}, *word = words;
  double reals[kMostReals] = {}, *real = reals;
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
      case ForeignArgument::kReal:
        pass_real(static_cast<T>(argument.real));
        break;
      default:
        *word++ = argument.integer;
    }
  }
  std::unique_lock<std::mutex> lock;
  if (function.lock) lock = std::unique_lock(*function.lock);
  // The pointer is read on each call, because a library may change it after the first.
  void* const address =
      function.indirect ? *static_cast<void**>(function.address) : function.address;
  const Word result = CallAddress(address, words, reals, std::make_index_sequence<kMostWords>());
  // The message is copied under the lock, since the next call may write over it.
  if (function.returns_message && result != 0)
    return "failed: " + AsUtf8(reinterpret_cast<const char*>(result));
  const int status = function.returns_status ? static_cast<int>(result) : 0;
  return status == 0 ? std::string() : "failed with status " + std::to_string(status);
}

// Calls the function on aligned, padded copies. The padding repeats the last element, so that it is
// in the function's domain.
template <class T>
std::string InvokeOnCopies(const ForeignFunction& function, const T* const* operands, T* out,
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
  std::string fault = Invoke(function, copies, next, padded);
  std::copy_n(next, size, out);
  return fault;
}

}  // namespace

template <class T>
std::string CallForeign(const ForeignFunction& function, const T* const* operands, T* out,
                        int64_t size) {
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
    std::string fault = fits ? Invoke(function, pieces, out + done, count)
                             : InvokeOnCopies(function, pieces, out + done, count);
    if (!fault.empty()) return fault;
    done += count;
  }
  return {};
}

template <class T>
std::string CallForeignOnce(const ForeignFunction& function, const void* const* operands,
                            int64_t size) {
  return Invoke<T, void>(function, operands, nullptr, size);
}

template std::string CallForeignOnce<float>(const ForeignFunction&, const void* const*, int64_t);
template std::string CallForeignOnce<double>(const ForeignFunction&, const void* const*, int64_t);
template std::string CallForeign(const ForeignFunction&, const float* const*, float*, int64_t);
template std::string CallForeign(const ForeignFunction&, const double* const*, double*, int64_t);

}  // namespace tf_plugin
