moe_add_mlir_library(MoeKernToCPU
  KernToCPU.cpp
  LookUp.cpp
  VectorOps.cpp
  LINK MoeKernDialect MoeKernelGen MoeKernToLLVM)
