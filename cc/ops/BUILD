load("//build_deps:rules.bzl", "glue_library")

glue_library(
    name = "ops",
    deps = ["//cc/core/elementwise", "@local_tf//:framework"],
)
