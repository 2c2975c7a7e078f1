// Stands for both the CUDA driver and NVRTC. It compiles each kernel with the real NVRTC, to see
// that it does compile, and then with the host's compiler, and runs it a thread at a time.
// A kernel that passed both is kept, under a digest of its sources and options.
#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "cc/core/cuda/shared_library.h"

namespace {

namespace fs = std::filesystem;
using Grid = void (*)(unsigned blocks, unsigned threads, const void* arguments);

struct Program {
  void* real;
  std::map<std::string, std::string> files;
  fs::path library;
  std::string log;
};

std::string nvrtc_path, compile_command, cache;
std::atomic<int> programs = 0, launches = 0;
std::mutex one_grid_at_a_time;

tf_plugin::cuda::SharedLibrary Nvrtc() { return tf_plugin::cuda::SharedLibrary(nvrtc_path); }

void Write(const fs::path& path, const std::string& text) {
  fs::create_directories(path.parent_path());
  std::ofstream(path) << text;
}

int Give(const std::string& text, char* to) { return std::strcpy(to, text.c_str()), 0; }
int GiveSize(const std::string& text, size_t* to) { return *to = text.size() + 1, 0; }

}  // namespace

extern "C" {

// `command` is run in a new folder, and makes kernel.so of kernel.cc. Kernels are kept in `folder`,
// whose name must change with NVRTC and with the command.
void ConfigureEmulator(const char* real_nvrtc, const char* command, const char* folder) {
  nvrtc_path = real_nvrtc, compile_command = command, cache = folder;
}

int TakeLaunchCount() { return launches.exchange(0); }

int nvrtcGetNumSupportedArchs(int* count) { return *count = 1, 0; }
int nvrtcGetSupportedArchs(int* known) { return *known = 90, 0; }
const char* nvrtcGetErrorString(int error) {
  return Nvrtc().Call<const char*>("nvrtcGetErrorString", error);
}

int nvrtcCreateProgram(Program** made, const char* source, const char* name, int count,
                       const char** texts, const char** names) {
  Program& program = *(*made = new Program{});
  for (int i = 0; i < count; ++i) program.files[names[i]] = texts[i];
  program.files["kernel.cc"] = std::string(source) + "extern \"C\" auto grid = &RunGrid<Kernel>;\n";
  return Nvrtc().Call("nvrtcCreateProgram", &program.real, source, name, count, texts, names);
}

int nvrtcCompileProgram(Program* program, int count, const char** options) {
  std::string inputs;
  for (const auto& [name, text] : program->files) inputs += name + '\0' + text + '\0';
  for (int i = 0; i < count; ++i) inputs += std::string(options[i]) + '\0';
  program->library = fs::path(cache) / (std::to_string(std::hash<std::string>{}(inputs)) + ".so");
  if (fs::exists(program->library)) return 0;

  if (const int error = Nvrtc().Call("nvrtcCompileProgram", program->real, count, options)) {
    size_t size = 0;
    Nvrtc().Call("nvrtcGetProgramLogSize", program->real, &size);
    program->log.resize(size);
    Nvrtc().Call("nvrtcGetProgramLog", program->real, program->log.data());
    return error;
  }
  program->log = "The host's compiler failed";
  // Another test process may be building it too.
  const fs::path own =
      fs::path(cache) / (std::to_string(getpid()) + "-" + std::to_string(++programs));
  for (const auto& [name, text] : program->files) Write(own / name, text);
  setenv("EMULATOR_FOLDER", own.c_str(), true);
  const int error = std::system(("cd \"$EMULATOR_FOLDER\" && " + compile_command).c_str());
  if (!error) fs::rename(own / "kernel.so", program->library);
  fs::remove_all(own);
  return error;
}

int nvrtcDestroyProgram(Program** program) {
  Nvrtc().Call("nvrtcDestroyProgram", &(*program)->real);
  delete *program;
  return 0;
}

int nvrtcGetProgramLogSize(Program* program, size_t* size) { return GiveSize(program->log, size); }
int nvrtcGetProgramLog(Program* program, char* log) { return Give(program->log, log); }

// The image of a kernel is the path of its library.
int nvrtcGetCUBINSize(Program* program, size_t* size) { return GiveSize(program->library, size); }
int nvrtcGetCUBIN(Program* program, char* image) { return Give(program->library, image); }

int cuGetErrorString(int, const char** text) { return *text = "the emulator failed", 0; }
int cuDriverGetVersion(int* version) { return *version = 12050, 0; }
int cuCtxGetId(void*, unsigned long long* id) { return *id = 1, 0; }
int cuCtxGetDevice(int* device) { return *device = 0, 0; }
int cuDeviceGetAttribute(int* value, int attribute, int) {
  constexpr int kMajorCapability = 75;
  return *value = attribute == kMajorCapability ? 9 : 0, 0;
}

int cuModuleLoadData(void** module, const char* image) {
  return (*module = dlopen(image, RTLD_NOW)) == nullptr;
}

int cuModuleGetFunction(void** function, void* module, const char* name) {
  return dlsym(module, name) == nullptr || (*function = dlsym(module, "grid")) == nullptr;
}

int cuLaunchKernel(Grid* grid, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned,
                   unsigned, unsigned, void*, void** arguments, void**) {
  const std::lock_guard<std::mutex> lock(one_grid_at_a_time);
  ++launches;
  (*grid)(blocks, threads, arguments[0]);
  return 0;
}

int cuMemsetD8Async(void* to, unsigned char value, size_t size, void*) {
  return std::memset(to, value, size), 0;
}

int cuMemcpyDtoDAsync_v2(void* to, const void* from, size_t size, void*) {
  return std::memcpy(to, from, size), 0;
}

}  // extern "C"
