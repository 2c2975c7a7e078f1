/* What a library must export to be a backend of tf_plugin.elementwise. It is plain C and needs no
 * TensorFlow, so one build of the library serves every version of both. */
#ifndef TF_PLUGIN_BACKEND_H_
#define TF_PLUGIN_BACKEND_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TFP_BACKEND_VERSION 2

enum { TFP_FLOAT32 = 1, TFP_FLOAT64 = 2 };

/* Fills out[0..n) from operands[k][0..n), and returns 0, or else a status of its own. Operands come
 * in the order in which the pattern first names them. They may overlap each other, but not `out`.
 * If the backend has a device, the operands and `out` are its buffers, of n elements each. */
typedef int (*tfp_evaluate)(const void* const* operands, void* out, size_t n);

typedef struct {
  const char* pattern; /* Such as "relu(add(x, y))". */
  int32_t dtype;
  tfp_evaluate evaluate;
  const char* symbol; /* What reports and errors call the function. */
} tfp_function;

#define TFP_FUNCTION(pattern, dtype, evaluate) {pattern, dtype, evaluate, #evaluate}

/* Hardware with memory of its own. A buffer holds one whole tensor, in any format, such as int8
 * with a scale. Only the backend looks into it. It is filled once, by `upload` or as a function's
 * `out`, and is released before the op that made it ends, even on an error. n is never 0. */
typedef struct {
  /* `dtype` is that of the host's arrays. Returns NULL if there is no room. */
  void* (*allocate)(int32_t dtype, size_t n);
  void (*release)(void* buffer);
  /* These return 0, or else a status, and must have finished with `host` by then. */
  int (*upload)(void* buffer, const void* host, size_t n);
  int (*download)(const void* buffer, void* host, size_t n);
} tfp_device;

typedef struct {
  uint32_t version;       /* TFP_BACKEND_VERSION. It comes first in every version. */
  const char* name;       /* What saved models call the backend: letters, digits, _ . and -. */
  size_t length_multiple; /* n is a multiple of this, and never 0. Up to 65536; 0 means 1. */
  size_t max_length;      /* n is at most this. 0 means no limit. */
  size_t alignment;       /* Of every array, in bytes: a power of two up to 4096, or 0. */
  int32_t thread_safe;    /* If 0, no two calls overlap. */
  size_t function_count;
  const tfp_function* functions;
  /* NULL if the functions take the host's arrays. Otherwise it must last as long as the library,
   * and the limits on length and alignment must be 0. */
  const tfp_device* device;
} tfp_backend;

/* Define this. It may set the device up, and returns NULL if that fails. */
__attribute__((visibility("default"))) const tfp_backend* tf_plugin_backend(void);

#ifdef __cplusplus
}
#endif

#endif /* TF_PLUGIN_BACKEND_H_ */
