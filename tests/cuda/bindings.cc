// The CUDA core as C functions, for kernels.py. Each returns an error's text, or null.
#include <string>
#include <vector>

#include "cc/core/cuda/sampler.h"
#include "cc/core/cuda/warp.h"

namespace {

using namespace tf_plugin;

template <class Call>
const char* Guarded(const Call& call) {
  static thread_local std::string cause;
  try {
    call();
    return nullptr;
  } catch (const cuda::Error& error) {
    return (cause = error.what()).c_str();
  }
}

struct WarpCall {
  int64_t type, batch, height, width, channels, interpolation, fill_mode, fill_rank, round_integers;
  int64_t transform_count, rows, columns;  // No transforms and one row, for listed points.
  const void *images, *fill, *positions;

  cuda::Warp ToWarp() const {
    return {batch,
            {ElementType(type), images, height, width, channels, Interpolation(interpolation),
             FillMode(fill_mode), fill, fill_rank == 2 ? channels : 0, round_integers != 0},
            fill_rank == 0,
            transform_count == 0
                ? Positions::Listed(positions, columns)
                : Positions::Projected(static_cast<const float*>(positions),
                                       transform_count == 1 ? 0 : 8, rows, columns)};
  }
};

struct VariableCall {
  int64_t type, id, size;
  void *weights, *slot, *gradient;
};

}  // namespace

extern "C" {

const char* Open(const char* driver, const char* nvrtc, cuda::Runtime** runtime) {
  return Guarded([&] { *runtime = new cuda::Runtime(driver, nvrtc); });
}

// Writes the image's first `size` bytes to `start`.
const char* Compile(const char* nvrtc, const char* header, const char* type, int capability,
                    char* start, int size) {
  return Guarded(
      [&] { cuda::Compiler(nvrtc).Compile({header, type}, capability).copy(start, size); });
}

const char* Copy(cuda::Runtime* runtime, void* stream, void* to, void* from, size_t bytes) {
  return Guarded([&] { runtime->Copy({stream}, to, from, bytes); });
}

const char* Sample(cuda::Runtime* runtime, void* stream, const WarpCall* warp, void* output) {
  return Guarded([&] { cuda::Sample(*runtime, {stream}, warp->ToWarp(), output); });
}

const char* ScratchSize(const WarpCall* warp, int target, int64_t* size) {
  return Guarded([&] { *size = cuda::ScratchSize(warp->ToWarp(), cuda::Target(target)); });
}

const char* Differentiate(cuda::Runtime* runtime, void* stream, const WarpCall* warp, int target,
                          const void* upstream, double* scratch, void* output) {
  return Guarded([&] {
    cuda::Differentiate(*runtime, {stream}, warp->ToWarp(), cuda::Target(target), upstream, scratch,
                        output);
  });
}

const char* ApplySampler(cuda::Runtime* runtime, void* stream, const SamplerStep* step,
                         const VariableCall* calls, int count) {
  std::vector<SamplerVariable> variables;
  std::vector<int64_t> sizes;
  for (const VariableCall* call = calls; call < calls + count; ++call) {
    variables.push_back(
        {ElementType(call->type), call->weights, call->slot, call->gradient, call->id});
    sizes.push_back(call->size);
  }
  return Guarded([&] { cuda::ApplySampler(*runtime, {stream}, *step, variables, sizes); });
}

}  // extern "C"
