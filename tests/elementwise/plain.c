/* Functions with the many signatures that existing libraries have. */
#include <math.h>
#include <stddef.h>
#include <stdint.h>

long elements, overlaps, violations;

void add4(float* out, const float* x, const float* y, size_t n) {
  violations +=
      n == 0 || n % 4 != 0 || n > 10 || ((uintptr_t)out | (uintptr_t)x | (uintptr_t)y) % 256;
  violations += out == x || out == y;
  for (size_t i = 0; i < n; ++i) out[i] = x[i] + y[i];
  elements += n;
}

void subtract_backwards(int n, const double* y, double* out, const double* x) {
  for (int i = 0; i < n; ++i) out[i] = x[i] - y[i];
  elements += n;
}

/* Enough arguments that some go on the stack. */
void affine(float a, int64_t one, int two, int three, int four, int five, const float* x, float b,
            float* out, unsigned n) {
  violations += one != -1 || two != 2 || three != 3 || four != 4 || five != 0x50;
  for (unsigned i = 0; i < n; ++i) out[i] = a * x[i] + b;
  elements += n;
}

static void negate(float* out, const float* x, size_t n) {
  for (size_t i = 0; i < n; ++i) out[i] = -x[i];
  elements += n;
}
void (*negate_pointer)(float*, const float*, size_t) = negate;
void (*null_pointer)(void);

int checked_log(float* out, const float* x, size_t n) {
  for (size_t i = 0; i < n; ++i) {
    if (!(x[i] > 0)) return 33;
    out[i] = logf(x[i]);
  }
  return 0;
}

void lonely_tanh(float* out, const float* x, size_t n) {
  static long inside;
  if (__sync_fetch_and_add(&inside, 1) > 0) ++overlaps;
  for (size_t i = 0; i < n; ++i) out[i] = tanhf(x[i]);
  __sync_fetch_and_sub(&inside, 1);
}

void silu(float* out, const float* x, size_t n) {
  for (size_t i = 0; i < n; ++i) out[i] = x[i] / (1 + expf(-x[i]));
  elements += n;
}

void gelu(float* out, const float* x, size_t n) {
  for (size_t i = 0; i < n; ++i) out[i] = x[i] * erfcf(-x[i] / sqrtf(2)) / 2;
  elements += n;
}

void relu_that_drops_nan(float* out, const float* x, size_t n) {
  for (size_t i = 0; i < n; ++i) out[i] = x[i] > 0 ? x[i] : 0;
}

void rough_exp(float* out, const float* x, size_t n) {
  for (size_t i = 0; i < n; ++i) out[i] = expf(x[i]) * 1.001f;
}

#ifdef DESCRIPTION
const uint32_t from_the_future[32] = {3};
const void* tf_plugin_backend(void) { return DESCRIPTION; }
#endif
