moe_add_mlir_library(MoeKernToLLVM
  GpuLowering.cpp
  LowerKernels.cpp
  LINK MoeKernelGen)
