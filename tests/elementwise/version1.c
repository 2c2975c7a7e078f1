/* A backend with 16 lanes, which counts its calls. It has the types of the header's version 1. */
#include <math.h>
#include <stddef.h>
#include <stdint.h>

enum { TFP_BACKEND_VERSION = 1, TFP_FLOAT32 = 1 };
#define TFP_FUNCTION(pattern, dtype, evaluate) {pattern, dtype, evaluate, #evaluate}

typedef struct {
  const char* pattern;
  int32_t dtype;
  int (*evaluate)(const void* const* operands, void* out, size_t n);
  const char* symbol;
} tfp_function;

typedef struct {
  uint32_t version;
  const char* name;
  size_t length_multiple, max_length, alignment;
  int32_t thread_safe;
  size_t function_count;
  const tfp_function* functions;
  intptr_t beyond_the_end; /* Whatever lies here in memory is no device. */
} tfp_backend;

enum { LANES = 16, MEMORY = 1024, ALIGNMENT = 64 };

long toy_add_calls, toy_relu_calls, toy_tanh_calls, toy_add_relu_calls;

/* What the hardware would refuse. */
static int refuses(const void* const* operands, int count, const void* out, size_t n) {
  uintptr_t address_bits = (uintptr_t)out;
  for (int k = 0; k < count; ++k) address_bits |= (uintptr_t)operands[k];
  return n == 0 || n % LANES != 0 || n > MEMORY || address_bits % ALIGNMENT != 0;
}

static float rectified(float x) { return x < 0 ? 0 : x; }

static int toy_add(const void* const* operands, void* out, size_t n) {
  const float *x = operands[0], *y = operands[1];
  if (refuses(operands, 2, out, n)) return 1;
  for (size_t i = 0; i < n; ++i) ((float*)out)[i] = x[i] + y[i];
  ++toy_add_calls;
  return 0;
}

static int toy_relu(const void* const* operands, void* out, size_t n) {
  const float* x = operands[0];
  if (refuses(operands, 1, out, n)) return 1;
  for (size_t i = 0; i < n; ++i) ((float*)out)[i] = rectified(x[i]);
  ++toy_relu_calls;
  return 0;
}

static int toy_tanh(const void* const* operands, void* out, size_t n) {
  const float* x = operands[0];
  if (refuses(operands, 1, out, n)) return 1;
  for (size_t i = 0; i < n; ++i) ((float*)out)[i] = tanhf(x[i]);
  ++toy_tanh_calls;
  return 0;
}

static int toy_add_relu(const void* const* operands, void* out, size_t n) {
  const float *x = operands[0], *y = operands[1];
  if (refuses(operands, 2, out, n)) return 1;
  for (size_t i = 0; i < n; ++i) ((float*)out)[i] = rectified(x[i] + y[i]);
  ++toy_add_relu_calls;
  return 0;
}

static const tfp_function functions[] = {
    TFP_FUNCTION("add(x, y)", TFP_FLOAT32, toy_add),
    TFP_FUNCTION("relu(x)", TFP_FLOAT32, toy_relu),
    TFP_FUNCTION("tanh(x)", TFP_FLOAT32, toy_tanh),
    TFP_FUNCTION("relu(add(x, y))", TFP_FLOAT32, toy_add_relu),
};

const tfp_backend* tf_plugin_backend(void) {
  static const tfp_backend backend = {
      .version = TFP_BACKEND_VERSION,
      .name = "toy",
      .length_multiple = LANES,
      .max_length = MEMORY,
      .alignment = ALIGNMENT,
      .thread_safe = 0, /* The counters are not. */
      .function_count = sizeof(functions) / sizeof(functions[0]),
      .functions = functions,
      .beyond_the_end = -1,
  };
  return &backend;
}
