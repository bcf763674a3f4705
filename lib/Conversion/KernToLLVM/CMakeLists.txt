moe_add_mlir_library(MoeKernToLLVM
  EmitMachineCode.cpp
  GpuLowering.cpp
  KernelDump.cpp
  LowerKernels.cpp
  RunTool.cpp
  LINK MoeKernelGen)
