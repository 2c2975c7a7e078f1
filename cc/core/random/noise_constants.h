// The numbers that make the noise stream, which the CPU and CUDA kernels share.
#ifndef TF_PLUGIN_CC_CORE_RANDOM_NOISE_CONSTANTS_H_
#define TF_PLUGIN_CC_CORE_RANDOM_NOISE_CONSTANTS_H_

#include <cstdint>

namespace tf_plugin {

// The low half of a Philox counter is the variable's number above the element's block of four.
inline constexpr int kNoiseBlockBits = 40;

// Philox4x32-10 (Salmon et al. 2011).
inline constexpr uint32_t kPhiloxRounds = 10;
inline constexpr uint32_t kPhiloxMultiplier0 = 0xD2511F53u, kPhiloxMultiplier1 = 0xCD9E8D57u;
inline constexpr uint32_t kPhiloxKeyStep0 = 0x9E3779B9u, kPhiloxKeyStep1 = 0xBB67AE85u;

inline constexpr int32_t kBitsOfRootHalf = 0x3F3504F3;
inline constexpr float kLogOfTwo = 0.693147181f;

// Each of these is a fitted polynomial, whose term of degree k has the coefficient Of(k).

// log(1 + f) / f, for 1 + f between sqrt(1/2) and sqrt(2).
struct LogFit {
  static constexpr int kDegree = 8;
  static constexpr float Of(int k) {
    const float fit[] = {0.999999974f,  -0.499999964f, 0.333341933f,  -0.250013522f, 0.199559334f,
                         -0.165779929f, 0.149774013f,  -0.142692582f, 0.0853331305f};
    return fit[k];
  }
};

// sin(x pi/2) / x, in the square of x, for x from -1 to 1.
struct SineFit {
  static constexpr int kDegree = 4;
  static constexpr float Of(int k) {
    const float fit[] = {1.57079632f, -0.64596376f, 0.0796899183f, -0.00467414384f,
                         0.000151671704f};
    return fit[k];
  }
};

// cos(x pi/2), likewise.
struct CosineFit {
  static constexpr int kDegree = 4;
  static constexpr float Of(int k) {
    const float fit[] = {0.999999953f, -1.2336982f, 0.253650674f, -0.0208105152f, 0.000858134467f};
    return fit[k];
  }
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_RANDOM_NOISE_CONSTANTS_H_
