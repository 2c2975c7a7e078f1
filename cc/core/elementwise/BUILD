load("//build_deps:flags.bzl", "COPTS")

cc_library(
    name = "elementwise",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    copts = COPTS,
    # Highway includes each source again for each instruction set.
    textual_hdrs = glob(["*.cc"]),
    visibility = ["//cc/kernels:__pkg__", "//cc/ops:__pkg__", "//cc/python:__pkg__", "//tests/cc:__pkg__"],
    deps = ["//cc/core/simd"],
)
