moe_add_mlir_library(MoeKernToCPU
  KernToCPU.cpp
  VectorOps.cpp
  LINK MoeKernDialect MoeKernelGen MoeKernToLLVM)
