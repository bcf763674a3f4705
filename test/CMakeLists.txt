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
    COMMAND Python3::Interpreter -m pytest ${CMAKE_CURRENT_SOURCE_DIR}/${folder}
            --quiet --numprocesses=auto --dist=worksteal
            --tools=${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${ARGN})
  if(MOE_GGML_LIBRARY)
    set_property(TEST ${name} PROPERTY
      ENVIRONMENT MOE_GGML_LIBRARY=${MOE_GGML_LIBRARY})
  endif()
endfunction()

add_executable(moe-test-decode Format/Decode.cpp)
target_link_libraries(moe-test-decode PRIVATE MoeFormat MoeSupport)
add_executable(moe-test-extract Kernels/Extract.cpp)
target_link_libraries(moe-test-extract PRIVATE MoeArtifact MoeSupport)
moe_add_mlir_tool(moe-test-support-page Import/SupportPage.cpp
  LINK MoeImport MoeTarget)

if(TARGET MoeGgmlProgram)
  add_executable(moe-test-ggml-graphs Capture/Graphs.cpp)
  target_link_libraries(moe-test-ggml-graphs PRIVATE MoeGgmlProgram)
endif()

find_package(GTest REQUIRED)
moe_add_google_test(moe-test-tuning Tuning/SearchTest.cpp Tuning/TableTest.cpp
  LINK MoeTuning)
target_compile_definitions(moe-test-tuning PRIVATE
  MOE_TEST_INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/Tuning/Inputs")

add_subdirectory(Executor)
add_subdirectory(Llama)
add_subdirectory(Vulkan)

# Each folder of Python tests is a suite, named after it.
file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.py)
list(TRANSFORM folders REPLACE "/.*" "")
list(REMOVE_DUPLICATES folders)
foreach(folder ${folders})
  string(TOLOWER ${folder} name)
  moe_add_python_tests(${name} ${folder})
endforeach()
moe_add_python_tests(execution-gpu Execution --target=gpu)
moe_add_python_tests(execution-executor Execution --executor)
moe_add_python_tests(python-gpu Python --target=gpu)
moe_add_python_tests(llama-gpu Llama --target=gpu)
moe_add_python_tests(llama-second Llama)
# lavapipe is slow to compile ggml's shaders, so this is a sample.
moe_add_python_tests(llama-vulkan Llama --target=vulkan --executor
  -k "Vulkan or test_a_saved_model or test_two_contexts_at_once")
set_property(TEST llama-second llama-vulkan PROPERTY ENVIRONMENT
  MOE_LLAMA_DRIVER=moe-test-llama-second
  MOE_GGML_LIBRARY=${MOE_LLAMA_SECOND_ggml-base})
