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
string(JSON HIGHWAY GET "${PROBED}" highway)
string(JSON ROOTS GET "${PROBED}" roots)

# GNU ld takes half a minute to read the symbols of TensorFlow's libraries.
include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=gold HAS_GOLD)

# Bazel reads the same file.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS build_deps/flags.bzl)
file(STRINGS build_deps/flags.bzl FLAGS REGEX "^ +\"-")
list(TRANSFORM FLAGS REPLACE "^ +\"([^\"]+)\".*" "\\1")
add_compile_options(${FLAGS} "-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=" "-ffile-prefix-map=${HIGHWAY}/=")
include_directories(${PROJECT_SOURCE_DIR})

file(GLOB_RECURSE CORE_SOURCES CONFIGURE_DEPENDS cc/core/*.cc)
add_library(core STATIC ${CORE_SOURCES})
target_include_directories(core SYSTEM PRIVATE ${HIGHWAY})
target_link_libraries(core PUBLIC ${CMAKE_DL_LIBS})
# This file embeds headers as text, which the compiler's list of includes does not show.
file(GLOB_RECURSE CORE_HEADERS CONFIGURE_DEPENDS cc/core/*.h)
set_source_files_properties(cc/core/cuda/sources.cc PROPERTIES OBJECT_DEPENDS "${CORE_HEADERS}")
# It writes text once for each region, and takes twice as long to compile at -O3.
set_source_files_properties(cc/core/elementwise/generator.cc PROPERTIES COMPILE_OPTIONS -O1)

pybind11_add_module(_core NO_EXTRAS cc/python/module.cc)
target_link_libraries(_core PRIVATE core)
target_compile_options(_core PRIVATE -O1)
install(TARGETS _core DESTINATION tf_plugin/_native)

file(GLOB_RECURSE OP_SOURCES CONFIGURE_DEPENDS cc/ops/*.cc cc/kernels/*.cc)
file(GLOB XLA_SOURCES CONFIGURE_DEPENDS cc/xla/*.cc)
# The headers of XLA's FFI clash with the rest.
set_source_files_properties(cc/xla/hosted_kernel.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# One of the two libraries that link to TensorFlow. Its headers take longer to compile than our
# code does, so the sources are compiled as one file.
function(add_layer name minor root)
  set(target ${name}-${minor})
  add_library(${target} MODULE ${ARGN})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
                        OUTPUT_NAME tf_plugin_${name} LIBRARY_OUTPUT_DIRECTORY tf${minor}
                        INSTALL_RPATH "$ORIGIN/../../../tensorflow")
  target_compile_options(${target} PRIVATE "-ffile-prefix-map=${root}/=")
  target_include_directories(${target} SYSTEM PRIVATE ${root}/include)
  target_link_options(${target} PRIVATE $<$<BOOL:${HAS_GOLD}>:-fuse-ld=gold>)
  # The `tensorflow` wheel exports parts of libstdc++ that `tensorflow-cpu` lacks, so that comes first.
  target_link_libraries(${target} PRIVATE -Wl,-lstdc++ ${root}/libtensorflow_framework.so.2)
  install(TARGETS ${target} DESTINATION tf_plugin/_native/tf${minor})
endfunction()

string(JSON COUNT LENGTH "${ROOTS}")
math(EXPR LAST "${COUNT} - 1")
foreach(index RANGE ${LAST})
  string(JSON minor MEMBER "${ROOTS}" ${index})
  string(JSON root GET "${ROOTS}" ${minor})
  add_layer(ops ${minor} ${root} ${OP_SOURCES})
  target_link_libraries(ops-${minor} PRIVATE core)
  add_layer(xla ${minor} ${root} ${XLA_SOURCES})
  target_compile_options(xla-${minor} PRIVATE -O1)
  target_include_directories(xla-${minor} SYSTEM PRIVATE ${root}/include/external/highwayhash
                             ${root}/include/external/farmhash_archive/src)
  target_link_libraries(xla-${minor} PRIVATE ${root}/libtensorflow_cc.so.2)
endforeach()
