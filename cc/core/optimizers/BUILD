load("//build_deps:rules.bzl", "core_library")

core_library(
    name = "optimizers",
    also_visible_to = ["//cc/core/cuda:__pkg__"],
)
