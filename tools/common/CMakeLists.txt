moe_add_library(MoeTool Tool.cpp LINK MoeSupport)
target_compile_definitions(MoeTool PRIVATE MOE_VERSION="${PROJECT_VERSION}")

moe_add_library(MoeToolSupport CommandLine.cpp FloatTypes.cpp RandomWeights.cpp
  LINK MoeRuntime MoeTool)
target_include_directories(MoeToolSupport PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})

if(MOE_BUILD_COMPILER)
  moe_add_mlir_library(MoeLlvmTool LlvmTool.cpp Plugins.cpp StackOverflow.cpp
    LINK MoeTool)
  target_compile_definitions(MoeLlvmTool PRIVATE
    MOE_PASS_PLUGINS=$<BOOL:${MOE_PASS_PLUGINS}>)
endif()

if(MOE_BUILD_COMPILER AND MOE_PORTABLE)
  # Its code comes from `moe_add_compiler_tool`.
  add_library(moec-compiler SHARED ${PROJECT_BINARY_DIR}/Precompiled.cpp)
  target_link_options(moec-compiler PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/compiler-exports.map)
  install(TARGETS moec-compiler DESTINATION lib)
endif()
