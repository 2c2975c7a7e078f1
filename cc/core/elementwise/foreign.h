// Calls a backend's C function, within the limits that the backend declares.
#ifndef TF_PLUGIN_CC_CORE_ELEMENTWISE_FOREIGN_H_
#define TF_PLUGIN_CC_CORE_ELEMENTWISE_FOREIGN_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace tf_plugin {

// Python fills these in through ctypes; see tf_plugin/_regions/c_functions.py.
struct ForeignArgument {
  enum Kind : int64_t { kOperand, kScalarOperand, kOperandList, kOut, kLength, kInteger, kReal };
  Kind kind;
  int64_t integer;  // A literal, or the index of an operand.
  double real;
};

struct ForeignLimits {
  int64_t length_multiple, max_length, alignment;
};

// The limit for integers and pointers together, and separately for floating-point numbers.
constexpr int kMostForeignArguments = 8;

struct ForeignFunction {
  std::string backend, symbol;
  void* address;
  bool indirect;  // Whether `address` holds a pointer to the function.
  bool returns_status;
  size_t arity;
  std::vector<ForeignArgument> arguments;
  ForeignLimits limits;
  std::shared_ptr<std::mutex> lock;  // Null if the backend is thread-safe.
};

// Calls the function on arrays of any length and alignment. Returns the first status that is not
// zero, if any.
template <class T>
int CallForeign(const ForeignFunction& function, const T* const* operands, T* out, int64_t size);

// Calls a function whose operands are not arrays of T, and which has no `out` or length.
template <class T>
int CallForeignOnce(const ForeignFunction& function, const void* const* operands);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_ELEMENTWISE_FOREIGN_H_
