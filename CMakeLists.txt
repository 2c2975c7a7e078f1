cmake_minimum_required(VERSION 3.20)
project(tf_plugin CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
execute_process(COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/build_deps/probe.py
                OUTPUT_VARIABLE PROBED COMMAND_ERROR_IS_FATAL ANY)
foreach(key root minor highway)
  string(JSON TF_${key} GET "${PROBED}" ${key})
endforeach()

# Bazel reads the same file.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS build_deps/flags.bzl)
file(STRINGS build_deps/flags.bzl FLAGS REGEX "^ +\"-")
list(TRANSFORM FLAGS REPLACE "^ +\"([^\"]+)\".*" "\\1")
add_compile_options(${FLAGS} "-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=" "-ffile-prefix-map=${TF_root}/=")
include_directories(${PROJECT_SOURCE_DIR})

file(GLOB_RECURSE CORE_SOURCES CONFIGURE_DEPENDS cc/core/*.cc)
add_library(core STATIC ${CORE_SOURCES})
target_include_directories(core SYSTEM PRIVATE ${TF_highway})
target_link_libraries(core PUBLIC ${CMAKE_DL_LIBS})
# This file embeds headers as text, which the compiler's list of includes does not show.
file(GLOB_RECURSE CORE_HEADERS CONFIGURE_DEPENDS cc/core/*.h)
set_source_files_properties(cc/core/cuda/sources.cc PROPERTIES OBJECT_DEPENDS "${CORE_HEADERS}")

file(GLOB_RECURSE OP_SOURCES CONFIGURE_DEPENDS cc/ops/*.cc cc/kernels/*.cc)
add_library(ops MODULE ${OP_SOURCES})
set_target_properties(ops PROPERTIES OUTPUT_NAME tf_plugin_ops INSTALL_RPATH "$ORIGIN/../../tensorflow")
target_include_directories(ops SYSTEM PRIVATE ${TF_root}/include)
target_precompile_headers(ops PRIVATE <tensorflow/core/framework/op_kernel.h>
                          <tensorflow/core/framework/shape_inference.h>)
# The `tensorflow` wheel exports parts of libstdc++ that `tensorflow-cpu` lacks, so that comes first.
target_link_libraries(ops PRIVATE core -Wl,-lstdc++ ${TF_root}/libtensorflow_framework.so.2)

file(GLOB XLA_SOURCES CONFIGURE_DEPENDS cc/xla/*.cc)
add_library(xla MODULE ${XLA_SOURCES})
# XLA's headers take longest, so they are read once. Those of its FFI clash with the rest.
set_target_properties(xla PROPERTIES UNITY_BUILD ON)
set_source_files_properties(cc/xla/hosted_kernel.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(xla PROPERTIES OUTPUT_NAME tf_plugin_xla INSTALL_RPATH "$ORIGIN/../../tensorflow")
target_include_directories(xla SYSTEM PRIVATE ${TF_root}/include ${TF_root}/include/external/highwayhash
                           ${TF_root}/include/external/farmhash_archive/src)
target_link_libraries(xla PRIVATE -Wl,-lstdc++ ${TF_root}/libtensorflow_framework.so.2
                      ${TF_root}/libtensorflow_cc.so.2)

pybind11_add_module(_core NO_EXTRAS cc/python/module.cc)
target_link_libraries(_core PRIVATE core)

file(CONFIGURE OUTPUT _build_info.py CONTENT "TENSORFLOW_MINOR = \"${TF_minor}\"\n")
install(TARGETS ops xla _core DESTINATION tf_plugin/_native)
install(FILES ${PROJECT_BINARY_DIR}/_build_info.py DESTINATION tf_plugin/_native)
