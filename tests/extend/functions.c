/* The C functions of the tests' ops. */
#define _POSIX_C_SOURCE 200809L
#include <dlpack/dlpack.h>
#include <math.h>
#include <stdatomic.h>
#include <time.h>

#define EACH for (size_t i = 0; i < n; ++i)

void cube(const float* x, float* out, size_t n) { EACH out[i] = x[i] * x[i] * x[i]; }
void cube_dx(const float* x, const float* upstream, float* out, size_t n) {
  EACH out[i] = 3 * x[i] * x[i] * upstream[i];
}

void grow(const float* x, float* out, size_t n) { EACH out[i] = expf(x[i]); }
void grow64(const double* x, double* out, size_t n) { EACH out[i] = exp(x[i]); }
void product(const float* a, const float* b, float* out, size_t n) { EACH out[i] = a[i] * b[i]; }
void product64(const double* a, const double* b, double* out, size_t n) {
  EACH out[i] = a[i] * b[i];
}

/* scale * x^power + shift, with its arguments in an unusual order. */
void term(int n, float shift, float* out, int power, const float* x, float scale) {
  while (n--) out[n] = scale * powf(x[n], power) + shift;
}
void term_dx(const float* x, float scale, int power, const float* upstream, float* out, size_t n) {
  EACH out[i] = upstream[i] * scale * power * powf(x[i], power - 1);
}
void term_dscale(const float* x, int power, const float* upstream, float* out, size_t n) {
  EACH out[i] = upstream[i] * powf(x[i], power);
}

int root(const float* x, float* out, size_t n) {
  EACH {
    if (x[i] < 0) return 33;
    out[i] = sqrtf(x[i]);
  }
  return 0;
}

/* Writes how many calls were under way, itself included. */
void crowd(const float* x, float* out, size_t n) {
  static atomic_int inside;
  const int count = ++inside;
  nanosleep(&(struct timespec){0, 2000000}, NULL);
  EACH out[i] = count;
  --inside;
}

/* Takes the rows of x that an index names, and counts how often each row was taken. */
int take(const DLTensor* x, const DLTensor* index, DLTensor* taken, DLTensor* counts) {
  const int64_t width = x->shape[1];
  for (int64_t i = 0; i < index->shape[0]; ++i) {
    const int32_t row = ((const int32_t*)index->data)[i];
    if (row < 0 || row >= x->shape[0]) return 7;
    ++((int64_t*)counts->data)[row];
    for (int64_t j = 0; j < width; ++j)
      ((float*)taken->data)[i * width + j] = ((const float*)x->data)[row * width + j];
  }
  return 0;
}
void take_dx(const DLTensor* index, const DLTensor* upstream, DLTensor* out) {
  const int64_t width = out->shape[1];
  for (int64_t i = 0; i < index->shape[0]; ++i) {
    float* const row = (float*)out->data + ((const int32_t*)index->data)[i] * width;
    for (int64_t j = 0; j < width; ++j) row[j] += ((const float*)upstream->data)[i * width + j];
  }
}

static int64_t size_of(const DLTensor* x) { return x->ndim ? x->shape[0] * x->strides[0] : 1; }

/* Repeats each element along the last axis. */
void repeat(const DLTensor* x, int64_t times, DLTensor* out) {
  for (int64_t i = 0; i < size_of(out); ++i) ((float*)out->data)[i] = ((float*)x->data)[i / times];
}
void repeat_dx(const DLTensor* upstream, int64_t times, DLTensor* out) {
  for (int64_t i = 0; i < size_of(upstream); ++i)
    ((float*)out->data)[i / times] += ((float*)upstream->data)[i];
}

/* Lists the fields of a tensor of rank 2. */
void describe(const DLTensor* x, DLTensor* out) {
  const int64_t fields[] = {x->device.device_type, x->ndim,        x->dtype.code, x->dtype.bits,
                            x->dtype.lanes,        x->byte_offset, x->shape[0],   x->shape[1],
                            x->strides[0],         x->strides[1]};
  for (int i = 0; i < 10; ++i) ((int64_t*)out->data)[i] = fields[i];
}
