add_library(ggml-moec MODULE
  Abi.cpp Block.cpp Buffers.cpp Cache.cpp CheckLayout.cpp Compiler.cpp Helpers.cpp
  Hooks.cpp Libraries.cpp Loading.cpp Memory.cpp ModelFile.cpp Offloader.cpp
  Pattern.cpp Plan.cpp Plugin.cpp Programs.cpp Report.cpp Runner.cpp Sample.cpp
  Scheduler.cpp Scratch.cpp StandIn.cpp Streaming.cpp Team.cpp Trial.cpp Types.cpp
  Weight.cpp Weights.cpp
  Vulkan/DeviceRequest.cpp Vulkan/Interposed.cpp Vulkan/VulkanGpu.cpp)
target_link_libraries(ggml-moec PRIVATE
  MoeBuildName MoeRuntime nlohmann_json::nlohmann_json)
moe_use_runtime_headers(ggml-moec)
target_include_directories(ggml-moec PRIVATE ${PROJECT_SOURCE_DIR}/lib)

# ggml's tables keep pointing into the library, so it is never unloaded.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(ggml-moec PRIVATE LINKER:--version-script=${exports}
  LINKER:--gc-sections LINKER:-z,nodelete)
set_target_properties(ggml-moec PROPERTIES LINK_DEPENDS ${exports})
install(TARGETS ggml-moec LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
