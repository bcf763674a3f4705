# Shortens the build of llama.cpp in scripts/install-test-tools. CMake includes
# this after each project() of that package.

# The package forces this on in the cache, and a plain variable hides that.
set(LLAMA_BUILD_COMMON OFF)
# Only ggml computes on the CPU, so the rest is not optimized.
if(PROJECT_NAME STREQUAL ggml)
  add_compile_options($<$<NOT:$<STREQUAL:$<TARGET_PROPERTY:NAME>,ggml-vulkan>>:-O2>)
endif()
