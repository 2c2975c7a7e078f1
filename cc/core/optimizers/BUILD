load("//build_deps:rules.bzl", "BASE", "core_library")

core_library(
    name = "optimizers",
    also_visible_to = ["//cc/core/cuda:__pkg__"],
    deps = BASE + ["//cc/core/elementwise", "//cc/core/random"],
)
