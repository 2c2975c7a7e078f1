# The libraries that the wheel ships. CMakeLists.txt builds the same sources for pip.

cc_binary(
    name = "libtf_plugin_ops.so",
    linkshared = True,
    deps = [
        "//cc/kernels",
        "//cc/ops",
    ],
)

cc_binary(
    name = "libtf_plugin_xla.so",
    linkshared = True,
    deps = ["//cc/xla"],
)

cc_binary(
    name = "_core.so",
    linkshared = True,
    deps = ["//cc/python"],
)
