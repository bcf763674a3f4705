find_package(GTest REQUIRED)
find_package(ZLIB REQUIRED)
find_path(MOE_CUDA_INCLUDE_DIR cuda.h HINTS ENV CUDA_HOME /usr/local/cuda
  PATH_SUFFIXES include)

add_library(MoeToyKernels MODULE ToyKernels.cpp)

# It stays out of lib/, which users put on their library path.
add_library(MoeFakeCuda SHARED FakeCuda.cpp ToyCard.cpp)
target_link_libraries(MoeFakeCuda PRIVATE MoeGpuDrivers)
set_target_properties(MoeFakeCuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

moe_add_precompiled_header(MoePrecompiledTests <PrecompiledRuntime.h>
  <gtest/gtest.h>)
target_link_libraries(MoePrecompiledTests PRIVATE
  GTest::gtest MoeSchema nlohmann_json::nlohmann_json)
target_compile_options(MoePrecompiledTests PRIVATE -O0)

function(moe_add_google_test name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_executable(${name} ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE GTest::gtest_main ${ARG_LINK})
  moe_reuse_precompiled_header(${name} MoePrecompiledTests)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tools/common)
  # Optimising the tests would take longer than running them.
  target_compile_options(${name} PRIVATE -O0)
  add_test(NAME ${name} COMMAND ${name})
endfunction()

moe_add_google_test(moe-test-runtime
  ArtifactTest.cpp BindTest.cpp ChoiceTest.cpp CoresTest.cpp CpuTest.cpp
  CudaHeaderTest.cpp ForkTest.cpp GpuTest.cpp PackTest.cpp RunTest.cpp
  StructsTest.cpp ThreadPoolTest.cpp Toy.cpp TrustedFileTest.cpp Version1Test.cpp
  ${PROJECT_SOURCE_DIR}/runtime/cpu/ThreadPool.cpp
  LINK moert MoeArtifact MoeGpuDrivers MoeFakeCuda ZLIB::ZLIB)
add_dependencies(moe-test-runtime MoeToyKernels)
target_compile_definitions(moe-test-runtime PRIVATE
  MOE_PORTABLE=$<BOOL:${MOE_PORTABLE}>
  MOE_TOY_KERNELS="$<TARGET_FILE:MoeToyKernels>"
  MOE_TEST_INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/Inputs")
if(MOE_CUDA_INCLUDE_DIR)
  target_include_directories(moe-test-runtime SYSTEM PRIVATE
    ${MOE_CUDA_INCLUDE_DIR})
endif()

if(TARGET MoeHipHeaders)
  add_library(MoeFakeHip SHARED FakeHip.cpp)
  target_link_libraries(MoeFakeHip PRIVATE MoeFakeCuda MoeGpuDrivers MoeHipHeaders)
  set_target_properties(MoeFakeHip PROPERTIES OUTPUT_NAME amdhip64 SOVERSION 7
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  # Nothing names its symbols: the runtime finds it because it is loaded.
  target_link_options(moe-test-runtime PRIVATE LINKER:--no-as-needed)
  target_link_libraries(moe-test-runtime PRIVATE MoeFakeHip)
  target_compile_definitions(moe-test-runtime PRIVATE MOE_HAS_FAKE_HIP)
endif()

if(MOE_BUILD_COMPILER)
  moe_add_google_test(moe-test-compiled
    CompiledLayer.cpp CompiledTest.cpp OffloadTest.cpp LINK MoeToolSupport)
  add_dependencies(moe-test-compiled moe-compile)
endif()
