moe_add_library(MoeTiming Inputs.cpp LayerCopies.cpp Workload.cpp
  LINK MoeToolSupport)
target_include_directories(MoeTiming PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})

add_executable(moe-bench CacheModel.cpp Replay.cpp Trace.cpp moe-bench.cpp)
target_link_libraries(moe-bench PRIVATE MoeTiming nlohmann_json::nlohmann_json)
moe_use_runtime_headers(moe-bench)
