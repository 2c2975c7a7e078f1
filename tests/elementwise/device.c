/* A device that loses no precision, counts its calls, and can be made to fail at any of them. */
#include <math.h>
#include <stdlib.h>

#include "tf_plugin_backend.h"

#ifndef NAME
#define NAME "exact"
#endif

long launches, transfers, live, most_live, violations;
long calls_until_failure; /* 0 means never. */

typedef struct {
  size_t size;
  int32_t dtype, is_filled;
  double values[];
} Buffer;

static int fails(void) { return calls_until_failure > 0 && --calls_until_failure == 0; }

static const double* reading(const void* buffer, size_t n) {
  const Buffer* from = buffer;
  violations += !from->is_filled || from->size != n;
  return from->values;
}

static double* writing(Buffer* to, size_t n) {
  violations += to->is_filled++ || to->size != n;
  return to->values;
}

static void* allocate(int32_t dtype, size_t n) {
  violations += n == 0;
  if (fails()) return NULL;
  Buffer* buffer = malloc(sizeof(Buffer) + n * sizeof(double));
  buffer->size = n, buffer->dtype = dtype, buffer->is_filled = 0;
  if (++live > most_live) most_live = live;
  return buffer;
}

static void release(void* buffer) {
  --live;
  free(buffer);
}

static int upload(void* buffer, const void* host, size_t n) {
  const int is_wide = ((Buffer*)buffer)->dtype == TFP_FLOAT64;
  double* to = writing(buffer, n);
  while (n--) to[n] = is_wide ? ((const double*)host)[n] : ((const float*)host)[n];
  ++transfers;
  return 5 * fails();
}

static int download(const void* buffer, void* host, size_t n) {
  const double* from = reading(buffer, n);
  while (n--) {
    if (((const Buffer*)buffer)->dtype == TFP_FLOAT64) {
      ((double*)host)[n] = from[n];
    } else {
      ((float*)host)[n] = (float)from[n];
    }
  }
  ++transfers;
  return 6 * fails();
}

#define FUNCTION(name, last, formula)                                           \
  static int name(const void* const* operands, void* out, size_t n) {           \
    const double *x = reading(operands[0], n), *y = reading(operands[last], n); \
    double* to = writing(out, n);                                               \
    while (n--) to[n] = formula;                                                \
    ++launches;                                                                 \
    return 7 * fails();                                                         \
  }

FUNCTION(add, 1, x[n] + y[n])
FUNCTION(squash, 0, tanh((x[n] + y[n]) / 2))
FUNCTION(halve, 0, (x[n] + y[n]) / 4)

static const tfp_function functions[] = {
    TFP_FUNCTION("add(x, y)", TFP_FLOAT32, add),
    TFP_FUNCTION("add(x, y)", TFP_FLOAT64, add),
    TFP_FUNCTION("tanh(x)", TFP_FLOAT32, squash),
    TFP_FUNCTION("multiply(x, 0.5)", TFP_FLOAT32, halve),
};

const tfp_backend* tf_plugin_backend(void) {
  static tfp_device device = {allocate, release, upload, download};
  static tfp_backend backend = {TFP_BACKEND_VERSION, NAME, 0, 0, 0, 0, 4, functions, &device};
#ifdef FLAW
  FLAW;
#endif
  return &backend;
}
