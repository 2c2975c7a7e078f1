load("//build_deps:flags.bzl", "COPTS")

[
    cc_test(
        name = source.removesuffix(".cc"),
        size = "small",
        srcs = [source, "check.h"],
        copts = COPTS,
        linkstatic = True,
        deps = ["//cc/core/elementwise", "//cc/core/image", "//cc/core/optimizers", "//cc/core/simd", "//cc/core/trees"],
    )
    for source in glob(["*_test.cc"])
]
