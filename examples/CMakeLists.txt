# This also builds by itself, against an installed moec:
#   cmake -S examples -B example-build -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.25)
project(moe-example LANGUAGES C)

if(PROJECT_IS_TOP_LEVEL)
  find_package(moec 0.1 REQUIRED)
endif()

add_executable(moe-example run-layer.c)
target_link_libraries(moe-example PRIVATE moec::moert)
set_target_properties(moe-example PROPERTIES C_STANDARD 99)

find_path(MOE_GGML_INCLUDE_DIR ggml-cpu.h HINTS ${MOE_LLAMA_ROOT}/include)
find_library(MOE_GGML_LIBRARY ggml-base HINTS ${MOE_LLAMA_ROOT} PATH_SUFFIXES lib lib64)
find_library(MOE_GGML_CPU_LIBRARY ggml-cpu HINTS ${MOE_LLAMA_ROOT} PATH_SUFFIXES lib lib64)
if(MOE_GGML_INCLUDE_DIR AND MOE_GGML_LIBRARY AND MOE_GGML_CPU_LIBRARY)
  add_library(MoeGgmlProgram INTERFACE)
  target_include_directories(MoeGgmlProgram SYSTEM INTERFACE ${MOE_GGML_INCLUDE_DIR})
  target_link_libraries(MoeGgmlProgram INTERFACE
    moec::moert ${MOE_GGML_CPU_LIBRARY} ${MOE_GGML_LIBRARY} m)
  add_executable(moe-example-ggml ggml-graph.c)
  target_link_libraries(moe-example-ggml PRIVATE MoeGgmlProgram)
  set_target_properties(moe-example-ggml PROPERTIES C_STANDARD 99)
endif()
