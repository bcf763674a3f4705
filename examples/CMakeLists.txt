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
