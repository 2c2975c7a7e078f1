load("//build_deps:rules.bzl", "core_library")

core_library(
    name = "elementwise",
    also_visible_to = ["//cc/core/optimizers:__pkg__"],
)
