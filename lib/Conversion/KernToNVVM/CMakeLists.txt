moe_add_mlir_library(MoeKernToNVVM
  KernToNVVM.cpp
  LINK MoeKernelGen MoeKernToLLVM)
