load("//build_deps:rules.bzl", "core_library")

core_library(
    name = "random",
    also_visible_to = [
        "//cc/core/cuda:__pkg__",
        "//cc/core/nn:__pkg__",
        "//cc/core/optimizers:__pkg__",
    ],
)
