workspace(name = "tf_plugin")

load("//build_deps:tf_configure.bzl", "tf_configure")

tf_configure(name = "local_tf")

# Bazel would download these three. The build uses none of their rules, so shims keep it offline.
[
    local_repository(
        name = shim,
        path = "build_deps/shims/" + shim,
    )
    for shim in [
        "bazel_skylib",
        "rules_cc",
        "rules_python",
    ]
]
