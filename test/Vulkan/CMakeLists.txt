# With this folder first on the library path, it stands in for the loader. Its
# own name differs, so that it can open the real one.
add_library(MoeFakeVulkan MODULE FakeVulkan.cpp)
target_link_libraries(MoeFakeVulkan PRIVATE MoeGpuDrivers)
set_target_properties(MoeFakeVulkan PROPERTIES PREFIX "" OUTPUT_NAME libvulkan
  SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fake-vulkan)
