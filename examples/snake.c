/* The snake activation of Ziyin et al. (2020), x + sin(a x)^2 / a, and its two gradients. */
#include <math.h>
#include <stddef.h>

int snake(const float* x, const float* a, float* out, size_t n) {
  for (size_t i = 0; i < n; ++i) {
    if (a[i] == 0) return 1;
    const float sine = sinf(a[i] * x[i]);
    out[i] = x[i] + sine * sine / a[i];
  }
  return 0;
}

void snake_dx(const float* x, const float* a, const float* upstream, float* out, size_t n) {
  for (size_t i = 0; i < n; ++i) out[i] = upstream[i] * (1 + sinf(2 * a[i] * x[i]));
}

void snake_da(const float* x, const float* a, const float* upstream, float* out, size_t n) {
  for (size_t i = 0; i < n; ++i) {
    const float sine = sinf(a[i] * x[i]);
    out[i] = upstream[i] * (x[i] * sinf(2 * a[i] * x[i]) - sine * sine / a[i]) / a[i];
  }
}
