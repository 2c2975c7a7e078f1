load("//build_deps:flags.bzl", "COPTS")

cc_library(
    name = "python",
    srcs = glob(["*.cc", "*.h"]),
    copts = COPTS + ["-fvisibility=hidden"],
    visibility = ["//:__pkg__"],
    deps = ["//cc/core/simd", "//cc/core/trees", "@local_tf//:pybind11"],
    alwayslink = True,
)
