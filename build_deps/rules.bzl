"""The two kinds of C++ library. Each is one folder, with the folders in it."""

load(":flags.bzl", "COPTS")

AREAS = ["//cc/core/" + area for area in ["cuda", "elementwise", "image", "nn", "optimizers", "random", "runtime", "simd", "trees"]]
BASE = ["//cc/core/runtime", "//cc/core/simd"]

def core_library(name, deps = BASE, also_visible_to = [], **options):
    native.cc_library(
        name = name,
        srcs = native.glob(["*.cc"]),
        hdrs = native.glob(["*.h"]),
        copts = COPTS,
        # Highway includes each source again for each instruction set.
        textual_hdrs = native.glob(["*.cc"]),
        visibility = also_visible_to + [
            "//cc/kernels:__pkg__",
            "//cc/ops:__pkg__",
            "//cc/python:__pkg__",
            "//tests/cc:__pkg__",
        ],
        deps = deps,
        **options
    )

def glue_library(name, deps):
    native.cc_library(
        name = name,
        srcs = native.glob(["**/*.cc", "**/*.h"]),
        copts = COPTS + ["-fvisibility=hidden"],
        visibility = ["//:__pkg__"],
        deps = deps,
        alwayslink = True,
    )
