# The libraries are found one by one: llama.cpp's CMake package would also ask
# for the SDK of each backend that it was built with.
set(MOE_LLAMA_ROOT "" CACHE PATH "Where llama.cpp is installed, for moe-capture")
find_path(MOE_LLAMA_INCLUDE_DIR llama-cpp.h HINTS ${MOE_LLAMA_ROOT}/include)
find_library(MOE_LLAMA_LIBRARY llama HINTS ${MOE_LLAMA_ROOT} PATH_SUFFIXES lib lib64)
find_library(MOE_GGML_LIBRARY ggml-base HINTS ${MOE_LLAMA_ROOT} PATH_SUFFIXES lib lib64)

if(MOE_LLAMA_INCLUDE_DIR AND MOE_LLAMA_LIBRARY AND MOE_GGML_LIBRARY)
  moe_add_mlir_tool(moe-capture moe-capture.cpp Llama.cpp
    LINK MoeImport ${MOE_LLAMA_LIBRARY} ${MOE_GGML_LIBRARY})
  target_include_directories(moe-capture SYSTEM PRIVATE ${MOE_LLAMA_INCLUDE_DIR})
  moe_install(moe-capture)
  # CMake leaves out a library's folder if it lies inside the checkout.
  get_filename_component(libraries ${MOE_LLAMA_LIBRARY} DIRECTORY)
  set_property(TARGET moe-capture APPEND PROPERTY INSTALL_RPATH ${libraries})
elseif(MOE_LLAMA_ROOT)
  message(FATAL_ERROR "MOE_LLAMA_ROOT is ${MOE_LLAMA_ROOT}, which lacks "
                      "llama.cpp's headers or libraries")
else()
  message(STATUS "Not building moe-capture: set MOE_LLAMA_ROOT to build it")
endif()
