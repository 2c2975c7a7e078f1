load("//build_deps:flags.bzl", "COPTS")
load("//build_deps:rules.bzl", "AREAS")

[
    cc_test(
        name = source.removesuffix(".cc"),
        size = "small",
        srcs = [source, "check.h"],
        copts = COPTS,
        linkstatic = True,
        deps = AREAS,
    )
    for source in glob(["*_test.cc"])
]
