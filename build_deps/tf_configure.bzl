"""Makes the TensorFlow, Highway and pybind11 of one Python environment into a repository."""

_TARGETS = """
cc_library(
    name = "framework",
    srcs = ["libtensorflow_framework.so.2"],
    hdrs = glob(["include/**"], exclude = ["include/external/**"]),
    includes = ["include"],
    visibility = ["@//cc/kernels:__pkg__", "@//cc/ops:__pkg__"],
)

cc_library(
    name = "xla",
    srcs = ["libtensorflow_cc.so.2"],
    hdrs = glob(["include/external/highwayhash/**", "include/external/farmhash_archive/**"]),
    includes = ["include/external/highwayhash", "include/external/farmhash_archive/src"],
    visibility = ["@//cc/xla:__pkg__"],
    deps = [":framework"],
)

cc_library(
    name = "highway",
    hdrs = glob(["highway/hwy/**/*.h"]),
    includes = ["highway"],
    visibility = ["@//cc/core/simd:__pkg__"],
)

cc_library(
    name = "pybind11",
    hdrs = glob(["pybind11/**/*.h", "python/**/*.h"]),
    includes = ["pybind11", "python"],
    visibility = ["@//cc/python:__pkg__"],
)
"""

def _configure(repository):
    python = repository.getenv("PYTHON_BIN_PATH") or repository.which("python3")
    probe = repository.execute([python, repository.path(Label("//build_deps:probe.py"))])
    if probe.return_code != 0:
        fail("Set PYTHON_BIN_PATH to a Python that has TensorFlow and pybind11: " + probe.stderr)
    found = json.decode(probe.stdout)
    for link, target in {
        "highway": found["highway"],
        "include": found["root"] + "/include",
        "libtensorflow_cc.so.2": found["root"] + "/libtensorflow_cc.so.2",
        "libtensorflow_framework.so.2": found["root"] + "/libtensorflow_framework.so.2",
        "pybind11": found["pybind11_include"],
        "python": found["python_include"],
    }.items():
        repository.symlink(target, link)
    repository.file("BUILD", _TARGETS)

tf_configure = repository_rule(_configure, local = True)
