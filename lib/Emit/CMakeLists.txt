moe_add_mlir_library(MoeEmit
  EmitAmdCode.cpp
  EmitCpuCode.cpp
  EmitMachineCode.cpp
  EmitNvidiaCode.cpp
  KernelDump.cpp
  RunTool.cpp
  LINK MoeSupport MoeKernelGen)
