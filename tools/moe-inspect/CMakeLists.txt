add_executable(moe-inspect Json.cpp Svg.cpp Text.cpp moe-inspect.cpp)
target_link_libraries(moe-inspect PRIVATE MoeToolSupport
                                          nlohmann_json::nlohmann_json)
moe_use_runtime_headers(moe-inspect)
