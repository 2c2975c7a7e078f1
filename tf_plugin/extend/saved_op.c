/* The library that `save_library` writes. Loading it defines one op.
 *
 * It holds the library of the op's functions as data, so that it is one file, and so that no name
 * in it can clash with one in another op's library.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fenv.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* These mirror cc/kernels/elementwise/backends.cc. */
typedef struct {
  const char *key, *symbol;
  void* address;
  int64_t is_double, indirect, returns_status, returns_message, arity, argument_count;
  const void* arguments;
} Record;
typedef void Register(const char* name, const int64_t* limits, const void* lock,
                      const Record* records, int64_t count, const void* device);

/* It has `op_name`, `thread_safe`, `records`, and either `LIBRARY_NAME` or the file `copied`. */
#include "op.h"

static void complain(const char* cause, const char* detail) {
  fprintf(stderr, "tf_plugin: Cannot define the op '%s': %s%s\n", op_name, cause, detail);
}

/* TensorFlow keeps each op library's symbols local, so every loaded library must be asked. */
static Register* find_register(void) {
  Register* found = NULL;
  struct link_map* each = NULL;
  dlinfo(dlopen(NULL, RTLD_LAZY), RTLD_DI_LINKMAP, &each);
  for (; each && !found; each = each->l_next) {
    void* library = dlopen(each->l_name, RTLD_LAZY | RTLD_NOLOAD);
    if (!library) continue;
    found = (Register*)dlsym(library, "TfPluginRegisterBackend");
    dlclose(library);
  }
  return found;
}

#ifdef LIBRARY_NAME
static const char* path_of_functions(void) { return LIBRARY_NAME; }
#else
static const char* path_of_functions(void) {
  static char path[32];
  /* It stays open, since the dynamic linker takes a path that it has seen for the same library. */
  const int file = memfd_create("tf_plugin_op", MFD_CLOEXEC);
  for (const char* next = copied; next < copied_end;) {
    const ssize_t written = file < 0 ? -1 : write(file, next, copied_end - next);
    if (written < 0) return NULL;
    next += written;
  }
  snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
  return path;
}
#endif

/* Returns whether every function was found. */
static int find_functions(size_t count) {
  const char* path = path_of_functions();
  if (!path) return complain("memfd_create or write failed: ", strerror(errno)), 0;
  fenv_t arithmetic; /* A library that was linked with -ffast-math would change it. */
  fegetenv(&arithmetic);
  void* library = dlopen(path, RTLD_NOW);
  fesetenv(&arithmetic);
  if (!library) return complain("", dlerror()), 0;
  for (Record* each = records; each < records + count; ++each) {
    each->address = dlsym(library, each->symbol);
    if (!each->address || (each->indirect && !*(void**)each->address))
      return complain("its library lacks this function, or needs setting up: ", each->symbol), 0;
  }
  return 1;
}

__attribute__((constructor)) static void define_op(void) {
  static const int64_t no_limits[] = {1, INT64_C(1) << 62, 1};
  const size_t count = sizeof(records) / sizeof(*records);
  Register* const register_op = find_register();
  if (!register_op) {
    complain("the op library, tf_plugin.library_path(), must be loaded before this one", "");
  } else if (find_functions(count)) {
    /* Saved ops share one lock, since any two of them may call into the same library. */
    register_op(op_name, no_limits, thread_safe ? NULL : (void*)register_op, records, count, NULL);
  }
}
