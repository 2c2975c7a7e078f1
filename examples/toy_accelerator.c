/* A pretend accelerator with its own memory, where a tensor is int8 with one scale. It counts what
 * it is asked to do. docs/backends.md builds on it. */
#include <math.h>
#include <stdint.h>
#include <stdlib.h>

#include "tf_plugin_backend.h"

enum { MEMORY = 4 << 20, NOT_FINITE = 1 };

long toy_launches, toy_uploads, toy_downloads, toy_bytes_in_use;

/* Element i stands for scale * steps[i]. */
typedef struct {
  size_t size;
  double scale;
  int8_t steps[];
} Buffer;

static double at(const void* buffer, size_t i) {
  const Buffer* from = buffer;
  return from->scale * from->steps[i];
}

/* Fills a buffer with element(source, i), at the finest scale that holds the largest of them. */
static int fill(Buffer* to, double (*element)(const void* const*, size_t),
                const void* const* source) {
  double largest = 0;
  for (size_t i = 0; i < to->size; ++i) {
    const double magnitude = fabs(element(source, i));
    if (!isfinite(magnitude)) return NOT_FINITE;
    if (magnitude > largest) largest = magnitude;
  }
  to->scale = largest > 0 ? largest / INT8_MAX : 1;
  for (size_t i = 0; i < to->size; ++i)
    to->steps[i] = (int8_t)lrint(element(source, i) / to->scale);
  return 0;
}

static void* allocate(int32_t dtype, size_t n) {
  Buffer* buffer = n <= (size_t)(MEMORY - toy_bytes_in_use) ? malloc(sizeof(Buffer) + n) : NULL;
  if (buffer) toy_bytes_in_use += buffer->size = n;
  return buffer;
}

static void release(void* buffer) {
  toy_bytes_in_use -= ((Buffer*)buffer)->size;
  free(buffer);
}

static double on_host(const void* const* host, size_t i) { return ((const float*)*host)[i]; }

static int upload(void* buffer, const void* host, size_t n) {
  ++toy_uploads;
  return fill(buffer, on_host, &host);
}

static int download(const void* buffer, void* host, size_t n) {
  ++toy_downloads;
  for (size_t i = 0; i < n; ++i) ((float*)host)[i] = (float)at(buffer, i);
  return 0;
}

/* Defines the function `name`, whose element i is `formula` of the operands `x`. */
#define INSTRUCTION(name, formula)                                                 \
  static double name##_element(const void* const* x, size_t i) { return formula; } \
  static int name(const void* const* operands, void* out, size_t n) {              \
    ++toy_launches;                                                                \
    return fill(out, name##_element, operands);                                    \
  }

INSTRUCTION(toy_add, at(x[0], i) + at(x[1], i))
INSTRUCTION(toy_relu, fmax(at(x[0], i), 0))
INSTRUCTION(toy_tanh, tanh(at(x[0], i)))
INSTRUCTION(toy_add_relu, fmax(at(x[0], i) + at(x[1], i), 0))

static const tfp_function functions[] = {
    TFP_FUNCTION("add(x, y)", TFP_FLOAT32, toy_add),
    TFP_FUNCTION("relu(x)", TFP_FLOAT32, toy_relu),
    TFP_FUNCTION("tanh(x)", TFP_FLOAT32, toy_tanh),
    TFP_FUNCTION("relu(add(x, y))", TFP_FLOAT32, toy_add_relu),
};
static const tfp_device device = {allocate, release, upload, download};

const tfp_backend* tf_plugin_backend(void) {
  static const tfp_backend backend = {
      .version = TFP_BACKEND_VERSION,
      .name = "toy",
      .thread_safe = 0, /* The counters are not. */
      .function_count = sizeof(functions) / sizeof(functions[0]),
      .functions = functions,
      .device = &device,
  };
  return &backend;
}
