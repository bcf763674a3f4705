moe_add_mlir_library(MoeKernToNVVM
  EmitNvidiaCode.cpp
  KernToNVVM.cpp
  LINK MoeKernelGen MoeKernToLLVM)
