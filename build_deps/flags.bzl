"""Compiler flags for both builds. CMakeLists.txt reads each line that starts with a quoted flag."""

COPTS = [
    "-O3",
    "-Wall",
    # A fused multiply-add changes which pixel is nearest at ties.
    "-ffp-contract=off",
    # TensorFlow is built with these three, and they change the layout of its types.
    "-DNDEBUG",
    "-D_GLIBCXX_USE_CXX11_ABI=1",
    "-DEIGEN_MAX_ALIGN_BYTES=64",
]
