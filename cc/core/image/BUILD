load("//build_deps:rules.bzl", "core_library")

core_library(
    name = "image",
    also_visible_to = ["//cc/core/cuda:__pkg__"],
)
