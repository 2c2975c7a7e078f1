/* Functions as an existing library has them: with plain pointers, sizes and messages. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

long backward_calls;

/* a * b + c. Its one backward function gives all three gradients. */
void muladd(const float* a, const float* b, float c, float* out, int n) {
  while (n--) out[n] = a[n] * b[n] + c;
}
void muladd_backward(const float* a, const float* b, const float* upstream, float* d_c, float* d_b,
                     float* d_a, int n) {
  ++backward_calls;
  while (n--) d_a[n] = upstream[n] * b[n], d_b[n] = upstream[n] * a[n], d_c[n] = upstream[n];
}

/* A polynomial, or its negative. */
const char* polynomial(const float* x, const float* terms, int count, const char* sign, float* out,
                       int n) {
  static char message[80];
  if (strcmp(sign, "plus") && strcmp(sign, "minus")) {
    snprintf(message, sizeof(message), "%s is no sign", sign);
    return message;
  }
  while (n--) {
    float sum = 0;
    for (int k = 0; k < count; ++k) sum = sum * x[n] + terms[k];
    out[n] = sign[0] == 'p' ? sum : -sum;
  }
  return NULL;
}

/* Lists its arguments, which are enough to reach the stack on every processor. */
void echo(int rank, short rows, float scale, long columns, int size, const int* narrow,
          const int64_t* wide, char item, int a, int b, int c, float real, const uint8_t* bytes,
          int length, int64_t* out) {
  const int64_t all[] = {rank, rows, scale, columns, size, narrow[1], wide[1],
                         item, a,    b,     c,       real, bytes[1],  length};
  memcpy(out, all, sizeof(all));
}

void scribble(float* x, int n, float* out) {
  while (n--) out[n] = x[n] *= 2;
}

const char* latin1(const float* x, float* out, int n) { return "caf\xe9"; }
