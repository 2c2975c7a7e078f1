load("//build_deps:flags.bzl", "COPTS")

cc_library(
    name = "ops",
    srcs = glob(["*.cc", "*.h"]),
    copts = COPTS + ["-fvisibility=hidden"],
    visibility = ["//:__pkg__"],
    deps = ["//cc/core/elementwise", "@local_tf//:framework"],
    alwayslink = True,
)
