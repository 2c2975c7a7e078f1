// tf_plugin._native._core: the parts of the core that Python reaches without TensorFlow.
#include <string>
#include <thread>
#include <vector>

#include "cc/core/elementwise/executable.h"
#include "cc/core/simd/instruction_set.h"
#include "cc/core/trees/brackets.h"
#include "cc/core/trees/forest.h"
#include "pybind11/numpy.h"
#include "pybind11/pybind11.h"
#include "pybind11/stl.h"

namespace tf_plugin {
namespace {

namespace py = ::pybind11;

std::string_view ActiveName() {
  const InstructionSetChoice& choice = ActiveInstructionSet();
  if (!choice.error.empty()) throw py::value_error(choice.error);
  return Name(choice.instruction_set);
}

std::vector<std::string_view> SupportedNames() {
  std::vector<std::string_view> names;
  for (const InstructionSet supported : SupportedInstructionSets())
    names.push_back(Name(supported));
  return names;
}

[[noreturn]] void RaiseAt(size_t offset, const std::string& cause) {
  PyErr_SetObject(PyExc_ValueError, py::make_tuple(cause, offset).ptr());
  throw py::error_already_set();
}

template <class T>
py::array_t<T> ToArray(const std::vector<T>& values) {
  return py::array_t<T>(values.size(), values.data());
}

py::tuple ParseBracketsToArrays(std::string_view text, std::string_view format, bool final) {
  ParsedTrees parsed;
  {
    const py::gil_scoped_release unlocked;
    parsed = ParseBrackets(text, DialectNamed(format), final);
  }
  if (!parsed.error.empty()) RaiseAt(parsed.error_offset, parsed.error);
  py::list symbols;
  for (const Symbol& symbol : parsed.symbols) {
    PyObject* decoded = PyUnicode_DecodeUTF8(symbol.text.data(), symbol.text.size(), nullptr);
    if (decoded == nullptr) {
      PyErr_Clear();
      RaiseAt(symbol.offset, "the escapes in this atom are not UTF-8");
    }
    symbols.append(py::reinterpret_steal<py::object>(decoded));
  }
  return py::make_tuple(ToArray(parsed.parents), ToArray(parsed.sizes), ToArray(parsed.labels),
                        ToArray(parsed.tokens), ToArray(parsed.edges), symbols, parsed.consumed);
}

std::string FaultInParents(const py::array_t<int32_t, py::array::c_style>& parents) {
  return Forest().Build(parents.data(), 1, parents.size(), false, 0);
}

std::string WhyRegionIsInterpreted(std::string_view text) {
  Region region;
  if (const std::string fault = DecodeRegion(text, region); !fault.empty())
    throw py::value_error(fault);
  return WhyInterpreted(region);
}

// The shape of Tracer in cc/xla/portable_form.h.
using Tracer = void (*)(const char* request, size_t size, void* reply, void* destination);

// Python raises KeyboardInterrupt on its main thread, and an exception cannot cross XLA. So the
// tracer gets a thread of its own, and a Ctrl-C waits until XLA has returned.
uintptr_t TraceOnOwnThread(uintptr_t address) {
  static Tracer tracer;
  tracer = reinterpret_cast<Tracer>(address);
  const Tracer on_own_thread = [](const char* request, size_t size, void* reply,
                                  void* destination) {
    const py::gil_scoped_acquire held;  // The caller may or may not hold it.
    const py::gil_scoped_release released;
    std::thread(tracer, request, size, reply, destination).join();
  };
  return reinterpret_cast<uintptr_t>(on_own_thread);
}

}  // namespace
}  // namespace tf_plugin

PYBIND11_MODULE(_core, module) {
  module.def("instruction_set", &tf_plugin::ActiveName, "The instruction set the kernels run on.");
  module.def("supported_instruction_sets", &tf_plugin::SupportedNames,
             "Those this CPU can run, narrowest first.");
  module.def(
      "parse_brackets", &tf_plugin::ParseBracketsToArrays,
      "Parents, sizes, labels, tokens, edges, symbols, bytes used; or ValueError(cause, byte).");
  module.def("fault_in_parents", &tf_plugin::FaultInParents, "Empty for a valid forest.");
  module.def("why_interpreted", &tf_plugin::WhyRegionIsInterpreted, "Empty if code is generated.");
  module.def("trace_on_own_thread", &tf_plugin::TraceOnOwnThread,
             "From the address of the process's tracer, that of one that runs it on a new thread.");
}
