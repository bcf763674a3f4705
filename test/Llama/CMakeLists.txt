# Without llama.cpp, the tests say so and skip.
find_library(MOE_GGML_REGISTRY ggml HINTS ${MOE_LLAMA_ROOT} PATH_SUFFIXES lib lib64)
if(TARGET moe-capture AND MOE_GGML_REGISTRY)
  add_executable(moe-test-llama Driver.cpp TensorAccess.cpp)
  target_include_directories(moe-test-llama SYSTEM PRIVATE ${MOE_LLAMA_INCLUDE_DIR})
  target_link_libraries(moe-test-llama PRIVATE
    ${MOE_LLAMA_LIBRARY} ${MOE_GGML_REGISTRY} ${MOE_GGML_LIBRARY} ${CMAKE_DL_LIBS})
  add_library(moe-test-impostor MODULE Impostor.cpp)
  add_library(moe-test-small-machine MODULE SmallMachine.cpp)
endif()
