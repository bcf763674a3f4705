# A fusion pattern outside moec's tree; see docs/extending.md.
#   cmake -S examples/fusion-plugin -B plugin-build -DCMAKE_PREFIX_PATH=PREFIX
#   cmake --build plugin-build --target check
cmake_minimum_required(VERSION 3.25)
project(moe-fusion-plugin LANGUAGES C CXX)

find_package(moec 0.1 REQUIRED COMPONENTS compiler)

add_library(FuseSigmoid MODULE FuseSigmoid.cpp)
target_link_libraries(FuseSigmoid PRIVATE moec::pass-plugin)

find_package(Python3 REQUIRED COMPONENTS Interpreter)
find_program(LIT NAMES lit llvm-lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
add_custom_target(check
  COMMAND ${LIT} -v ${PROJECT_SOURCE_DIR}/test
          -Dplugin=$<TARGET_FILE:FuseSigmoid>
          -Dmoec=${moec_TOOLS_DIR}
          -Dllvm=${LLVM_TOOLS_BINARY_DIR}
          -Dpython=${Python3_EXECUTABLE}
          -Doutput=${PROJECT_BINARY_DIR}/test
  USES_TERMINAL VERBATIM)
