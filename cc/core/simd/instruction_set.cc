#include "cc/core/simd/instruction_set.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>

namespace tf_plugin {
namespace {

constexpr InstructionSet kAll[] = {InstructionSet::kBaseline, InstructionSet::kNeon,
                                   InstructionSet::kAvx2, InstructionSet::kAvx512};

bool EqualsIgnoringCase(std::string_view text, std::string_view lower_case) {
  return std::equal(text.begin(), text.end(), lower_case.begin(), lower_case.end(),
                    [](unsigned char a, char b) { return std::tolower(a) == b; });
}

InstructionSetChoice ChooseFromEnvironment() {
  const char* cap = std::getenv("TF_PLUGIN_SIMD");
  return ChooseInstructionSet(cap == nullptr ? "" : cap, SupportedInstructionSets());
}

// Made at load time so that each library that links the core sees the same environment.
const InstructionSetChoice kActive = ChooseFromEnvironment();

}  // namespace

std::string_view Name(InstructionSet instruction_set) {
  constexpr std::string_view kNames[] = {"baseline", "neon", "avx2", "avx512"};
  return kNames[static_cast<int>(instruction_set)];
}

std::vector<InstructionSet> SupportedInstructionSets() {
#if defined(__x86_64__)
  std::vector<InstructionSet> supported = {InstructionSet::kBaseline};
  __builtin_cpu_init();
  // Highway's AVX2 target also uses F16C, which every CPU with AVX2 and FMA has.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2")) {
    supported.push_back(InstructionSet::kAvx2);
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw")) {
      supported.push_back(InstructionSet::kAvx512);
    }
  }
  return supported;
#elif defined(__aarch64__)
  return {InstructionSet::kNeon};
#else
#error "tf_plugin builds for x86-64 and aarch64 only"
#endif
}

InstructionSetChoice ChooseInstructionSet(std::string_view cap,
                                          const std::vector<InstructionSet>& supported) {
  if (cap.empty()) return {supported.back(), ""};
  std::string names;
  for (const InstructionSet limit : kAll) {
    if (EqualsIgnoringCase(cap, Name(limit))) {
      InstructionSet widest = supported.front();
      for (const InstructionSet candidate : supported) {
        if (candidate <= limit) widest = candidate;
      }
      return {widest, ""};
    }
    names += (names.empty() ? "" : ", ") + std::string(Name(limit));
  }
  return {supported.front(),
          "TF_PLUGIN_SIMD must be one of " + names + "; got '" + std::string(cap) + "'"};
}

const InstructionSetChoice& ActiveInstructionSet() { return kActive; }

}  // namespace tf_plugin
