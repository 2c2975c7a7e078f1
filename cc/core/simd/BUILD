load("//build_deps:rules.bzl", "core_library")

core_library(
    name = "simd",
    also_visible_to = ["//cc/core:__subpackages__"],
    deps = [
        "//cc/core/runtime",
        "@local_tf//:highway",
    ],
)
