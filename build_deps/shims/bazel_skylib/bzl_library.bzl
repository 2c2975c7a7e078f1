"""Lets Bazel's own tool packages load."""

def bzl_library(name, **_):
    native.filegroup(name = name)
