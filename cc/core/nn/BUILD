load("//build_deps:rules.bzl", "BASE", "core_library")

core_library(
    name = "nn",
    deps = BASE + ["//cc/core/random"],
)
