#include "cc/core/simd/instruction_set.h"

#include "tests/cc/check.h"

int main() {
  using tf_plugin::ChooseInstructionSet;
  using Set = tf_plugin::InstructionSet;
  const std::vector<Set> x86 = {Set::kBaseline, Set::kAvx2}, arm = {Set::kNeon};

  CHECK(ChooseInstructionSet("", x86).instruction_set == Set::kAvx2);
  CHECK(ChooseInstructionSet("baseline", x86).instruction_set == Set::kBaseline);
  CHECK(ChooseInstructionSet("AVX2", x86).instruction_set == Set::kAvx2);
  // A cap never asks for more than the CPU has, nor for less than it must use.
  CHECK(ChooseInstructionSet("avx512", x86).instruction_set == Set::kAvx2);
  CHECK(ChooseInstructionSet("avx512", x86).error.empty());
  CHECK(ChooseInstructionSet("baseline", arm).instruction_set == Set::kNeon);
  CHECK(ChooseInstructionSet("avx", x86).error ==
        "TF_PLUGIN_SIMD must be one of baseline, neon, avx2, avx512; got 'avx'");
}
