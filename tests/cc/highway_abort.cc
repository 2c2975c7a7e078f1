// Under the sanitizers Highway checks its arguments, and TensorFlow ships only its headers.
#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "hwy/base.h"

void hwy::Abort(const char* file, int line, const char* format, ...) {
  std::fprintf(stderr, "%s:%d: ", file, line);
  va_list arguments;
  va_start(arguments, format);
  std::vfprintf(stderr, format, arguments);
  va_end(arguments);
  std::abort();
}
