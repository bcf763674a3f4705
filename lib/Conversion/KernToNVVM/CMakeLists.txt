moe_add_mlir_library(MoeKernToNVVM
  KernToNVVM.cpp
  MatrixOps.cpp
  WarpgroupOps.cpp
  LINK MoeKernelGen MoeKernToLLVM)
