#include "cc/core/cuda/compiler.h"

#include <algorithm>
#include <iterator>
#include <memory>
#include <vector>

#include "cc/core/cuda/sources.h"

namespace tf_plugin::cuda {
namespace {

// Older GPUs take at most 4 KB of arguments, and cannot index them in place.
constexpr int kLeastCapability = 70;

std::string SourceOf(const KernelName& kernel) {
  return "#include \"cc/core/cuda/" + std::string(kernel.header) +
         "\"\n"
         "using namespace tf_plugin;\n"
         "using namespace tf_plugin::cuda;\n"
         "using Kernel = " +
         kernel.type +
         ";\n"
         "extern \"C\" __global__ void __launch_bounds__(kBlockThreads) " +
         kEntryPoint +
         "(const __grid_constant__ Kernel::Arguments arguments) {\n"
         "  Kernel::Run(arguments, {blockIdx.x, threadIdx.x});\n"
         "}\n";
}

}  // namespace

const char* TypeName(ElementType type) {
  // In the order of the enumeration.
  constexpr const char* kNames[] = {"uint8_t", "int8_t", "uint16_t", "int16_t", "int32_t",
                                    "int64_t", "__half", "Bfloat16", "float",   "double"};
  return kNames[static_cast<int>(type)];
}

template <class... Arguments>
void Compiler::Call(const char* name, Arguments... arguments) const {
  if (const int result = nvrtc_.Call(name, arguments...); result != 0) {
    throw Error(std::string(name) + ": " + nvrtc_.Call<const char*>("nvrtcGetErrorString", result));
  }
}

std::string Compiler::Read(void* program, const std::string& part) const {
  size_t size = 0;
  Call(("nvrtcGet" + part + "Size").c_str(), program, &size);
  std::string bytes(size, '\0');
  Call(("nvrtcGet" + part).c_str(), program, bytes.data());
  return bytes;
}

int Compiler::NewestArchitectureUpTo(int capability) const {
  int count = 0;
  Call("nvrtcGetNumSupportedArchs", &count);
  std::vector<int> known(count);  // Ascending.
  Call("nvrtcGetSupportedArchs", known.data());
  const int least = std::max(kLeastCapability, known.front());
  if (capability < least) {
    const auto dotted = [](int x) { return std::to_string(x / 10) + "." + std::to_string(x % 10); };
    throw Error("The CUDA kernels need compute capability " + dotted(least) + "; this GPU has " +
                dotted(capability));
  }
  return *std::prev(std::upper_bound(known.begin(), known.end(), capability));
}

std::string Compiler::Compile(const KernelName& kernel, int capability) const {
  std::vector<const char*> names, texts;
  for (const Header& header : KernelHeaders()) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  void* program = nullptr;
  Call("nvrtcCreateProgram", &program, SourceOf(kernel).c_str(), "tf_plugin.cu",
       static_cast<int>(names.size()), texts.data(), names.data());
  const auto destroy = [this](void** owned) { nvrtc_.Call("nvrtcDestroyProgram", owned); };
  const std::unique_ptr<void*, decltype(destroy)> owner(&program, destroy);

  // Machine code loads under any driver of NVRTC's major version. A GPU that is newer than NVRTC
  // gets PTX, which its driver translates.
  const int architecture = NewestArchitectureUpTo(capability);
  const bool known = architecture == capability;
  const std::string target =
      (known ? "-arch=sm_" : "-arch=compute_") + std::to_string(architecture);
  // As on the CPU, a multiplication is fused with an addition only where the source says so.
  const char* options[] = {target.c_str(), "-std=c++17", "-default-device", "-fmad=false",
                           "-lineinfo"};
  if (nvrtc_.Call("nvrtcCompileProgram", program, static_cast<int>(std::size(options)), options)) {
    throw Error("NVRTC could not compile " + kernel.type + ":\n" +
                Read(program, "ProgramLog").c_str());
  }
  return Read(program, known ? "CUBIN" : "PTX");
}

}  // namespace tf_plugin::cuda
