find_package(Threads REQUIRED)

moe_add_library(MoeCudaApi cuda/Api.cpp cuda/Graph.cpp LINK ${CMAKE_DL_LIBS})
target_include_directories(MoeCudaApi PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})

# The tools link the runtime statically, so that each runs wherever it is copied.
moe_add_library(MoeRuntime
  api/Artifacts.cpp api/Contexts.cpp api/Errors.cpp api/Layers.cpp api/Weights.cpp
  core/Bind.cpp core/Context.cpp core/HostWeights.cpp core/Loader.cpp core/Run.cpp
  cpu/CpuDevice.cpp cpu/Features.cpp cpu/SharedObject.cpp cpu/ThreadPool.cpp
  cuda/CudaDevice.cpp
  LINK MoeArtifact MoeCudaApi MoeModel Threads::Threads)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
add_library(moert SHARED $<TARGET_OBJECTS:MoeRuntime>)
target_link_libraries(moert PRIVATE MoeRuntime)
target_include_directories(moert INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_link_options(moert PRIVATE
  LINKER:--version-script=${exports} LINKER:--gc-sections)
set_target_properties(moert PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${exports})
