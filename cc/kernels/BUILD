load("//build_deps:flags.bzl", "COPTS")

cc_library(
    name = "kernels",
    srcs = glob(["*.cc", "*.h"]),
    copts = COPTS + ["-fvisibility=hidden"],
    visibility = ["//:__pkg__"],
    deps = ["//cc/core/elementwise", "//cc/core/image", "//cc/core/optimizers", "//cc/core/simd", "//cc/core/trees", "@local_tf//:framework"],
    alwayslink = True,
)
