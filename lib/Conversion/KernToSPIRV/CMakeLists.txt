moe_add_mlir_library(MoeKernToSPIRV
  KernToSPIRV.cpp
  Lanes.cpp
  MemoryOps.cpp
  Scalarize.cpp
  Shader.cpp
  ThreadOps.cpp
  LINK MoeKernelGen MoeKernToLLVM)
