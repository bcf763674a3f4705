moe_add_mlir_library(MoeKernToCPU
  KernToCPU.cpp
  LINK MoeKernDialect MoeKernelGen MoeKernToLLVM)
