moe_add_mlir_library(MoeKernToLLVM
  GpuLowering.cpp
  LowerKernels.cpp
  MemoryOps.cpp
  ReplaceOps.cpp
  LINK MoeKernelGen)
