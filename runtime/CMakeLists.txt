find_package(Threads REQUIRED)

moe_add_library(MoeGpuDrivers
  cuda/CudaDriver.cpp gpu/Driver.cpp gpu/GpuTarget.cpp gpu/Graph.cpp
  gpu/Library.cpp hip/HipDriver.cpp vulkan/Adapter.cpp vulkan/Api.cpp
  LINK MoeArtifact MoeSupport MoeTarget ${CMAKE_DL_LIBS})
target_include_directories(MoeGpuDrivers PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
# Only the header: the loader is opened when it is first needed.
find_path(MOE_VULKAN_INCLUDE_DIR vulkan/vulkan_core.h REQUIRED)
target_include_directories(MoeGpuDrivers SYSTEM PUBLIC ${MOE_VULKAN_INCLUDE_DIR})

find_path(MOE_HIP_INCLUDE_DIR hip/hip_runtime_api.h HINTS ENV ROCM_PATH /opt/rocm
  PATH_SUFFIXES include)
if(MOE_HIP_INCLUDE_DIR)
  add_library(MoeHipHeaders INTERFACE)
  target_include_directories(MoeHipHeaders SYSTEM INTERFACE ${MOE_HIP_INCLUDE_DIR})
  target_compile_definitions(MoeHipHeaders INTERFACE __HIP_PLATFORM_AMD__)
  target_sources(MoeGpuDrivers PRIVATE hip/HeaderCheck.cpp)
  target_link_libraries(MoeGpuDrivers PRIVATE MoeHipHeaders)
endif()

# The tools link the runtime statically, so that each runs wherever it is copied.
moe_add_library(MoeRuntime
  api/Artifacts.cpp api/Contexts.cpp api/Errors.cpp api/Layers.cpp
  api/Weights.cpp
  core/Bind.cpp core/CacheShape.cpp core/ChooseDevice.cpp core/Context.cpp
  core/CpuCosts.cpp core/ExpertCache.cpp core/HostWeights.cpp core/HostWorker.cpp
  core/Link.cpp core/Loader.cpp core/Run.cpp
  cpu/CpuDevice.cpp cpu/SharedObject.cpp cpu/ThreadPool.cpp
  gpu/GpuDevice.cpp gpu/GpuLink.cpp gpu/Pinning.cpp
  vulkan/Buffer.cpp vulkan/Gpu.cpp vulkan/Pipelines.cpp vulkan/VulkanDevice.cpp
  vulkan/VulkanLink.cpp
  LINK MoeArtifact MoeGpuDrivers MoeModel Threads::Threads)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
add_library(moert SHARED $<TARGET_OBJECTS:MoeRuntime>)
add_library(moec::moert ALIAS moert)
target_link_libraries(moert PRIVATE MoeRuntime)
target_include_directories(moert INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_options(moert PRIVATE
  LINKER:--version-script=${exports} LINKER:--gc-sections)
set_target_properties(moert PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${exports})
