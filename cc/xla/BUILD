load("//build_deps:rules.bzl", "glue_library")

glue_library(
    name = "xla",
    deps = ["@local_tf//:xla"],
)
