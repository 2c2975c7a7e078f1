load("//build_deps:rules.bzl", "AREAS", "glue_library")

glue_library(
    name = "kernels",
    deps = AREAS + ["@local_tf//:framework"],
)
