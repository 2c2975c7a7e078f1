load("//build_deps:rules.bzl", "glue_library")

glue_library(
    name = "python",
    deps = ["//cc/core/elementwise", "//cc/core/simd", "//cc/core/trees", "@local_tf//:pybind11"],
)
