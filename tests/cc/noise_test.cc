#include "cc/core/random/noise.h"

#include <array>
#include <cmath>
#include <vector>

#include "tests/cc/check.h"

namespace tf_plugin {
namespace {

using Block = std::array<uint32_t, 4>;

Block Philox(Block x, uint64_t key) {
  uint32_t key0 = key, key1 = key >> 32;
  for (int round = 0; round < 10; ++round, key0 += 0x9E3779B9, key1 += 0xBB67AE85) {
    const uint64_t a = uint64_t{0xD2511F53} * x[0], b = uint64_t{0xCD9E8D57} * x[2];
    x = {uint32_t(b >> 32) ^ x[1] ^ key0, uint32_t(b), uint32_t(a >> 32) ^ x[3] ^ key1,
         uint32_t(a)};
  }
  return x;
}

double ExpectedNoise(const NoiseStream& stream, int64_t element) {
  const uint64_t low = (stream.variable << 40) + element / 4;
  const Block bits = Philox(
      {uint32_t(low), uint32_t(low >> 32), uint32_t(stream.step), uint32_t(stream.step >> 32)},
      stream.seed);
  const int pair = element % 4 / 2;
  const float uniform = (static_cast<float>(bits[2 * pair] >> 1) + 0.5f) * 0x1p-31f;
  const double angle = bits[2 * pair + 1] * M_PI * 0x1p-31;
  return std::sqrt(-2 * std::log(double{uniform})) *
         (element % 2 ? std::sin(angle) : std::cos(angle));
}

void MatchesTheDefinition(InstructionSet instruction_set) {
  // Starts off a block's edge, and where the counter carries into its second word.
  for (const int64_t first : {int64_t{0}, int64_t{3}, (int64_t{4} << 32) - 101}) {
    const NoiseStream stream = {0xFEDCBA9876543210, (uint64_t{1} << 33) + 5,
                                kMaxNoiseVariables - 1};
    const int64_t count = 200001;
    FencedArray<float> noise(count);
    FillNoise(stream, first, count, noise.data(), instruction_set);
    for (int64_t i = 0; i < count; ++i) {
      CHECK(std::abs(noise[i] - ExpectedNoise(stream, first + i)) < 2e-6);
    }
  }
}

}  // namespace
}  // namespace tf_plugin

int main() {
  // The reference itself, against the known answer published with Random123.
  CHECK((tf_plugin::Philox({0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344}, 0x299F31D0A4093822) ==
         tf_plugin::Block{0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1}));
  tf_plugin::OnEveryInstructionSet(tf_plugin::MatchesTheDefinition);
}
