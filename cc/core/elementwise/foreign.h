// Calls a backend's C function, within the limits that the backend declares.
#ifndef TF_PLUGIN_CC_CORE_ELEMENTWISE_FOREIGN_H_
#define TF_PLUGIN_CC_CORE_ELEMENTWISE_FOREIGN_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace tf_plugin {

// Python fills these in through ctypes; see tf_plugin/_native/c_calls/registry.py.
struct ForeignArgument {
  enum Kind : int64_t {
    kOperand,
    kScalarOperand,
    kOperandList,
    kOut,
    kLength,
    kInteger,
    kReal,
    // These describe an operand of a c_op, whose kernel turns them into integers.
    kData,
    kAxisSize,
    kRank,
    kSize,
  };
  Kind kind;
  int64_t integer;  // A literal, or the index of an operand.
  double real;
  int64_t axis;
  int64_t largest;  // The largest size that the parameter holds.
};

struct ForeignLimits {
  int64_t length_multiple, max_length, alignment;
};

// The `tfp_device` of tf_plugin_backend.h.
struct ForeignDevice {
  void* (*allocate)(int32_t dtype, size_t size);
  void (*release)(void* buffer);
  int (*upload)(void* buffer, const void* host, size_t size);
  int (*download)(const void* buffer, void* host, size_t size);
};

struct ForeignFunction {
  std::string backend, symbol;
  void* address;
  bool indirect;  // Whether `address` holds a pointer to the function.
  bool returns_status;
  size_t arity;
  std::vector<ForeignArgument> arguments;
  ForeignLimits limits;
  std::shared_ptr<std::mutex> lock;  // Null if the backend is thread-safe.
  bool returns_message = false;
  const ForeignDevice* device = nullptr;  // If there is one, the function takes its buffers.
};

// Calls the function on arrays of any length and alignment. Returns how it first failed, such as
// "failed with status 3", or else "".
template <class T>
std::string CallForeign(const ForeignFunction& function, const T* const* operands, T* out,
                        int64_t size);

// Makes one call of a function whose results are among its operands, and returns the same.
template <class T>
std::string CallForeignOnce(const ForeignFunction& function, const void* const* operands,
                            int64_t size);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_ELEMENTWISE_FOREIGN_H_
