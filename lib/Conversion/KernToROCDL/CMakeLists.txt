moe_add_mlir_library(MoeKernToROCDL
  EmitAmdCode.cpp
  KernToROCDL.cpp
  MatrixOps.cpp
  WaveOps.cpp
  LINK MoeKernelGen MoeKernToLLVM)
