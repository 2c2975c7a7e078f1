#include "cc/core/cuda/sources.h"

#define TF_PLUGIN_KERNEL_HEADERS(X)                        \
  X(axis, "cc/core/image/axis.h")                          \
  X(element_type, "cc/core/runtime/element_type.h")        \
  X(half, "cc/core/cuda/half-device.h")                    \
  X(inlining, "cc/core/runtime/inline.h")                  \
  X(interpolate, "cc/core/image/interpolate.h")            \
  X(noise, "cc/core/cuda/noise-device.h")                  \
  X(noise_constants, "cc/core/random/noise_constants.h")   \
  X(numbers, "cc/core/cuda/numbers-device.h")              \
  X(positions, "cc/core/image/positions.h")                \
  X(sampler, "cc/core/cuda/sampler-device.h")              \
  X(sampler_arguments, "cc/core/cuda/sampler_arguments.h") \
  X(sampling, "cc/core/image/sampling.h")                  \
  X(standard, "cc/core/cuda/standard-device.h")            \
  X(step, "cc/core/optimizers/step.h")                     \
  X(threads, "cc/core/cuda/threads.h")                     \
  X(tile, "cc/core/cuda/tile-device.h")                    \
  X(warp, "cc/core/cuda/warp-device.h")                    \
  X(warp_arguments, "cc/core/cuda/warp_arguments.h")       \
  X(warp_gradient, "cc/core/cuda/warp_gradient-device.h")

// The assembler copies each file in, so neither build needs a step that generates code.
#define TF_PLUGIN_EMBED(name, path) \
  asm(".pushsection .rodata\n"      \
      "tf_plugin_text_of_" #name    \
      ":\n"                         \
      ".incbin \"" path             \
      "\"\n"                        \
      ".byte 0\n"                   \
      ".popsection");               \
  extern "C" __attribute__((visibility("hidden"))) const char tf_plugin_text_of_##name[];
TF_PLUGIN_KERNEL_HEADERS(TF_PLUGIN_EMBED)

namespace tf_plugin::cuda {

std::vector<Header> KernelHeaders() {
#define TF_PLUGIN_LIST(name, path) {path, tf_plugin_text_of_##name},
  std::vector<Header> headers = {TF_PLUGIN_KERNEL_HEADERS(TF_PLUGIN_LIST)};
  for (const char* name : {"algorithm", "cmath", "cstdint", "limits", "type_traits"}) {
    headers.push_back({name, "#include \"cc/core/cuda/standard-device.h\"\n"});
  }
  headers.push_back({"cuda_fp16.h", "#include \"cc/core/cuda/half-device.h\"\n"});
  return headers;
}

}  // namespace tf_plugin::cuda
