load("//build_deps:rules.bzl", "core_library")

core_library(
    name = "runtime",
    also_visible_to = ["//cc/core:__subpackages__"],
    deps = [],
)
