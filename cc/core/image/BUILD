load("//build_deps:rules.bzl", "core_library")

core_library(name = "image")
