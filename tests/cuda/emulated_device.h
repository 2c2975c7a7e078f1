// What NVRTC builds in, for the host's compiler. emulator.cc puts this before a kernel's source.
#define __global__
#define __grid_constant__
#define __launch_bounds__(threads)
#define __builtin_assume(condition) ((condition) ? void() : __builtin_trap())

inline struct {
  unsigned x;
} blockIdx, threadIdx;

inline double abs(double x) { return __builtin_fabs(x); }
inline double fmod(double x, double y) { return __builtin_fmod(x, y); }
inline bool isfinite(double x) { return __builtin_isfinite(x); }
inline float copysign(float x, float y) { return __builtin_copysignf(x, y); }
extern "C" double copysign(double, double);
inline float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
extern "C" double fma(double, double, double);
inline float sqrt(float x) { return __builtin_sqrtf(x); }
extern "C" double sqrt(double);

inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }

template <class T>
T __ldg(const T* from) {
  return *from;
}

template <class T>
void atomicAdd(T* to, T value) {
  *to += value;
}

// Threads run one at a time, last first. So when a thread asks for a value from one above it, that
// thread has already recorded what it passed to each of its calls.
inline constexpr int kMostShuffles = 4096;
inline double shuffled[32][kMostShuffles];
inline int shuffle_count[32];

template <class T>
T __shfl_down_sync(unsigned, T value, int distance) {
  const int lane = threadIdx.x % 32, call = shuffle_count[lane]++;
  if (call >= kMostShuffles) __builtin_trap();
  shuffled[lane][call] = value;
  if (lane + distance >= 32) return value;
  if (call >= shuffle_count[lane + distance]) __builtin_trap();  // That thread stayed away.
  return shuffled[lane + distance][call];
}

// In place of half-device.h, which holds GPU instructions.
#define TF_PLUGIN_CC_CORE_CUDA_HALF_DEVICE_H_
#ifdef __aarch64__
using HostHalf = __fp16;
#else
using HostHalf = _Float16;
#endif
struct __half {
  unsigned short bits;
};
inline float __half2float(__half x) { return __builtin_bit_cast(HostHalf, x); }
inline __half __float2half_rn(float x) {
  const HostHalf narrow = x;
  return __builtin_bit_cast(__half, narrow);
}

template <class Kernel>
void RunGrid(unsigned blocks, unsigned threads, const void* arguments) {
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    for (threadIdx.x = threads; threadIdx.x-- > 0;) {
      shuffle_count[threadIdx.x % 32] = 0;
      Kernel::Run(*static_cast<const typename Kernel::Arguments*>(arguments),
                  {blockIdx.x, threadIdx.x});
    }
  }
}
