moe_add_mlir_library(MoeKernToCPU
  EmitCpuCode.cpp
  KernToCPU.cpp
  LINK MoeKernDialect MoeKernelGen MoeKernToLLVM)
