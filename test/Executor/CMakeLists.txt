include(CheckCXXSourceRuns)
check_cxx_source_runs([[int main() { return !__builtin_cpu_supports("avx2"); }]]
  MOE_HOST_HAS_AVX2)
if(NOT MOE_HOST_HAS_AVX2)
  message(STATUS "The executor needs x86-64 with AVX2, so its tests will skip")
  return()
endif()

# What runs for every lane is optimised in every kind of build.
add_library(MoeExecutorMachine OBJECT
  Amd.cpp Fiber.cpp Hopper.cpp Instructions.cpp Machine.cpp Matrix.cpp Memory.cpp
  Nvidia.cpp Rounding.cpp)
target_include_directories(MoeExecutorMachine PRIVATE ${PROJECT_SOURCE_DIR}/include)
# The sanitizers and shadow stacks cannot follow the fibers.
target_compile_options(MoeExecutorMachine PRIVATE -O2 -march=x86-64-v3
  -fvisibility=hidden -fno-sanitize=all -fcf-protection=none)

add_library(MoeExecutorCompiler OBJECT HostCode.cpp Module.cpp Retarget.cpp)
# The precompiled header would make it need MLIR, which is slow to load.
target_include_directories(MoeExecutorCompiler PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_options(MoeExecutorCompiler PRIVATE -O0 -fno-exceptions
  -isystem${LLVM_LIBRARY_DIR}/../include)

# It takes the shared LLVM even when the tools do not.
moe_add_static_library(MoeExecutor
  $<TARGET_OBJECTS:MoeExecutorMachine> $<TARGET_OBJECTS:MoeExecutorCompiler>
  LINK LLVM)

# With this folder on the library path, the runtime finds the executor's GPU.
set(drivers ${PROJECT_BINARY_DIR}/executor)
set(fakes ${PROJECT_SOURCE_DIR}/test/Runtime)
add_custom_target(executor)

function(moe_add_executor_driver name version)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_library(executor-${name} SHARED ${ARG_UNPARSED_ARGUMENTS})
  target_include_directories(executor-${name} PRIVATE ${fakes})
  target_link_libraries(executor-${name} PRIVATE MoeGpuDrivers ${ARG_LINK})
  set_target_properties(executor-${name} PROPERTIES OUTPUT_NAME ${name}
    SOVERSION ${version} LIBRARY_OUTPUT_DIRECTORY ${drivers})
  add_dependencies(executor executor-${name})
endfunction()

moe_add_executor_driver(cuda 1 Card.cpp ${fakes}/FakeCuda.cpp LINK MoeExecutor)
if(TARGET MoeHipHeaders)
  moe_add_executor_driver(amdhip64 7 ${fakes}/FakeHip.cpp
    LINK executor-cuda MoeHipHeaders)
endif()

moe_add_google_test(moe-test-executor
  FaultTest.cpp Fixture.cpp HopperTest.cpp InstructionTest.cpp MatrixTest.cpp
  LINK MoeExecutor)

# The runtime's tests of real kernels: graphs, null pointers and aliasing.
function(moe_test_compiled_on target filter)
  set(dumps ${CMAKE_CURRENT_BINARY_DIR}/kernels-${target})
  file(MAKE_DIRECTORY ${dumps})
  add_test(NAME compiled-${target}
    COMMAND moe-test-compiled --gtest_filter=${filter})
  set_property(TEST compiled-${target} PROPERTY ENVIRONMENT
    LD_LIBRARY_PATH=${drivers} MOE_EXECUTOR=${target} MOE_EXECUTOR_SLOW_LINK=1
    MOE_DUMP_KERNELS=${dumps} MOE_EXECUTOR_CACHE=${dumps} MOE_PTXAS=)
endfunction()

moe_test_compiled_on(sm_80 */Offloaded.*/cuda:*/Shared.*)
if(TARGET MoeHipHeaders)
  moe_test_compiled_on(gfx942 */hip-*/Offloaded.*)
endif()
