add_executable(moe-bench Inputs.cpp LayerCopies.cpp Workload.cpp moe-bench.cpp)
target_link_libraries(moe-bench PRIVATE MoeToolSupport
                                        nlohmann_json::nlohmann_json)
