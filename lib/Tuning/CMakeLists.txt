moe_add_library(MoeTuning Search.cpp Table.cpp LINK MoeSupport MoeTarget)
target_link_libraries(MoeTuning PRIVATE nlohmann_json::nlohmann_json)
