add_library(moe-test-impostor MODULE Impostor.cpp)
target_link_libraries(moe-test-impostor PRIVATE ${CMAKE_DL_LIBS})
add_library(moe-test-saboteur MODULE Saboteur.cpp)
target_link_libraries(moe-test-saboteur PRIVATE ${CMAKE_DL_LIBS})
add_library(moe-test-small-machine MODULE SmallMachine.cpp)

function(moe_add_llama_driver name headers)
  add_executable(${name} Driver.cpp Settings.cpp TensorAccess.cpp)
  target_include_directories(${name} SYSTEM PRIVATE ${headers})
  target_link_libraries(${name} PRIVATE ${ARGN} ${CMAKE_DL_LIBS})
endfunction()

# Without llama.cpp, the tests say so and skip.
find_library(MOE_GGML_REGISTRY ggml HINTS ${MOE_LLAMA_ROOT} PATH_SUFFIXES lib lib64)
if(TARGET moe-capture AND MOE_GGML_REGISTRY)
  moe_add_llama_driver(moe-test-llama ${MOE_LLAMA_INCLUDE_DIR}
    ${MOE_LLAMA_LIBRARY} ${MOE_GGML_REGISTRY} ${MOE_GGML_LIBRARY})

  # It takes ggml from the program that loads it, and so serves each version.
  if(TARGET executor-cuda)
    add_library(moe-test-fake-gpu MODULE FakeGpu.cpp FakeGpuMemory.cpp)
    target_include_directories(moe-test-fake-gpu PRIVATE ../Runtime)
    target_include_directories(moe-test-fake-gpu SYSTEM PRIVATE
      ${MOE_LLAMA_INCLUDE_DIR})
    target_link_libraries(moe-test-fake-gpu PRIVATE executor-cuda ${CMAKE_DL_LIBS})
  endif()
endif()

set(MOE_LLAMA_SECOND_ROOT "" CACHE PATH "Another llama.cpp to test the plug-in on")
if(MOE_LLAMA_SECOND_ROOT)
  set(libraries)
  foreach(name llama ggml ggml-base)
    find_library(MOE_LLAMA_SECOND_${name} ${name} REQUIRED NO_DEFAULT_PATH
      PATHS ${MOE_LLAMA_SECOND_ROOT} PATH_SUFFIXES lib lib64)
    list(APPEND libraries ${MOE_LLAMA_SECOND_${name}})
  endforeach()
  moe_add_llama_driver(moe-test-llama-second ${MOE_LLAMA_SECOND_ROOT}/include
    ${libraries})
endif()
