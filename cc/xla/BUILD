load("//build_deps:flags.bzl", "COPTS")

cc_library(
    name = "xla",
    srcs = glob(["*.cc", "*.h"]),
    copts = COPTS + ["-fvisibility=hidden"],
    visibility = ["//:__pkg__"],
    deps = ["@local_tf//:xla"],
    alwayslink = True,
)
