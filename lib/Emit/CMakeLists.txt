moe_add_mlir_library(MoeEmit
  EmitAmdCode.cpp
  EmitCpuCode.cpp
  EmitMachineCode.cpp
  EmitNvidiaCode.cpp
  EmitVulkanCode.cpp
  FindTool.cpp
  KernelDump.cpp
  RunTool.cpp
  LINK MoeArtifact MoeKernelGen MoeSupport)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS CpuHelpers.ll)
file(READ CpuHelpers.ll helpers)
file(CONFIGURE OUTPUT CpuHelpers.ll.inc CONTENT "R\"ll(@helpers@)ll\"\n" @ONLY)
set_source_files_properties(EmitCpuCode.cpp PROPERTIES
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
