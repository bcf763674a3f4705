moe_add_mlir_library(MoeKernToROCDL
  KernToROCDL.cpp
  MatrixOps.cpp
  WaveOps.cpp
  LINK MoeKernelGen MoeKernToLLVM)
