// Compiles an op's portable form, which Python traces for the shapes and constants that XLA has
// resolved. The other half of that exchange is tf_plugin/_native/lowering.py.
#ifndef TF_PLUGIN_CC_XLA_PORTABLE_FORM_H_
#define TF_PLUGIN_CC_XLA_PORTABLE_FORM_H_

#include <cstddef>

#include "cc/xla/inputs.h"

namespace tf_plugin {

// The request is the op's NodeDef, with an attribute that describes each input. The reply is a
// FunctionDefLibrary that starts with the function to compile, or is empty to ask for the
// native kernel; or else an error message.
using Reply = void (*)(void* destination, bool ok, const char* bytes, size_t size);
using Tracer = void (*)(const char* request, size_t size, Reply reply, void* destination);

absl::StatusOr<tf::FunctionDefLibrary> Trace(tf::XlaOpKernelContext* context, Tracer tracer);

void CompilePortableForm(tf::XlaOpKernelContext* context, const tf::FunctionDefLibrary& functions);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_XLA_PORTABLE_FORM_H_
