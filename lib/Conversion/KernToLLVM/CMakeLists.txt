moe_add_mlir_library(MoeKernToLLVM
  EmitMachineCode.cpp
  LowerKernels.cpp
  RunTool.cpp
  LINK MoeKernDialect)
