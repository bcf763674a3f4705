add_custom_target(check
  COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR}
  COMMAND ${CMAKE_CTEST_COMMAND} --test-dir ${PROJECT_BINARY_DIR} --verbose
  USES_TERMINAL)

add_subdirectory(Runtime)

if(NOT MOE_BUILD_COMPILER)
  return()
endif()

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
find_program(MOE_LIT NAMES lit llvm-lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
add_test(NAME lit COMMAND ${MOE_LIT} -v ${CMAKE_CURRENT_BINARY_DIR})

function(moe_add_python_tests name folder)
  add_test(NAME ${name}
    COMMAND Python3::Interpreter -m moec_testing.runner
            ${CMAKE_CURRENT_SOURCE_DIR}/${folder}
            --tools ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${ARGN})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77
    ENVIRONMENT_MODIFICATION
      PYTHONPATH=path_list_prepend:${PROJECT_SOURCE_DIR}/python:${CMAKE_CURRENT_SOURCE_DIR}/Support)
endfunction()

add_executable(moe-test-decode Format/Decode.cpp)
target_link_libraries(moe-test-decode PRIVATE MoeFormat MoeSupport)
add_executable(moe-test-extract Kernels/Extract.cpp)
target_link_libraries(moe-test-extract PRIVATE MoeArtifact MoeSupport)
moe_add_mlir_tool(moe-test-support-page Import/SupportPage.cpp
  LINK MoeImport MoeTarget)

find_package(GTest REQUIRED)
moe_add_google_test(moe-test-tuning Tuning/SearchTest.cpp Tuning/TableTest.cpp
  LINK MoeTuning)
target_compile_definitions(moe-test-tuning PRIVATE
  MOE_TEST_INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/Tuning/Inputs")

add_subdirectory(Executor)

moe_add_python_tests(format Format)
if(MOE_GGML_LIBRARY)
  set_property(TEST format PROPERTY
    ENVIRONMENT MOE_GGML_LIBRARY=${MOE_GGML_LIBRARY})
endif()
moe_add_python_tests(import Import)
moe_add_python_tests(checkpoint Checkpoint)
moe_add_python_tests(capture Capture)
moe_add_python_tests(execution-cpu Execution --target cpu)
moe_add_python_tests(execution-gpu Execution --target gpu)
moe_add_python_tests(execution-executor Execution --executor)
moe_add_python_tests(cpu Cpu)
moe_add_python_tests(fusion Fusion)
moe_add_python_tests(kernels Kernels)
moe_add_python_tests(memory Memory)
moe_add_python_tests(python Python --jobs 1)
moe_add_python_tests(tools Tools)
if(MOE_GGML_LIBRARY)
  set_property(TEST cpu tools PROPERTY
    ENVIRONMENT MOE_GGML_LIBRARY=${MOE_GGML_LIBRARY})
endif()

add_subdirectory(Llama)
moe_add_python_tests(llama-cpu Llama --target cpu)
moe_add_python_tests(llama-sm_90a Llama --target sm_90a)
if(MOE_GGML_LIBRARY)
  set_property(TEST llama-cpu llama-sm_90a PROPERTY
    ENVIRONMENT MOE_GGML_LIBRARY=${MOE_GGML_LIBRARY})
endif()
