load("//build_deps:rules.bzl", "core_library")

core_library(
    name = "cuda",
    # sources.cc embeds these headers as text, which the compiler's list of includes does not show.
    additional_compiler_inputs = glob(["*.h"]),
    linkopts = ["-ldl"],
    deps = [
        "//cc/core/image",
        "//cc/core/optimizers",
        "//cc/core/random",
        "//cc/core/runtime",
    ],
)
