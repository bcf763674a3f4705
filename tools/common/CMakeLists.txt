moe_add_library(MoeToolSupport CommandLine.cpp FloatTypes.cpp RandomWeights.cpp
  LINK MoeRuntime)
target_include_directories(MoeToolSupport PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
