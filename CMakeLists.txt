cmake_minimum_required(VERSION 3.25)
project(moec VERSION 0.1.0 LANGUAGES C CXX)

option(MOE_BUILD_COMPILER "Build the compiler, which needs MLIR 22" ON)
option(MOE_BUILD_TESTS "Build the tests" ON)
option(MOE_STATIC_LLVM "Link MLIR statically, for machines without it" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_compile_options(-Wall -Wextra -Wno-unused-parameter
                    -Wno-missing-field-initializers)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(MoeTargets)
if(MOE_BUILD_COMPILER)
  include(MoeMLIR)
endif()

moe_add_subdirectories(include/moe lib runtime tools examples)
if(MOE_BUILD_TESTS)
  enable_testing()
  moe_add_subdirectories(test)
endif()
