# With this folder first on the library path, it stands in for the loader. Its
# own name differs, so that it can open the real one.
add_library(MoeFakeVulkan MODULE FakeVulkan.cpp)
target_link_libraries(MoeFakeVulkan PRIVATE MoeGpuDrivers)
set_target_properties(MoeFakeVulkan PROPERTIES PREFIX "" OUTPUT_NAME libvulkan
  SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fake-vulkan)

find_path(MOE_LIBDRM_HEADERS i915_drm.h PATH_SUFFIXES libdrm)
if(MOE_LIBDRM_HEADERS)
  add_library(moe-test-fake-intel MODULE FakeIntel.cpp)
  target_include_directories(moe-test-fake-intel SYSTEM PRIVATE ${MOE_LIBDRM_HEADERS})
  set_target_properties(moe-test-fake-intel PROPERTIES CXX_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fake-vulkan)
endif()
