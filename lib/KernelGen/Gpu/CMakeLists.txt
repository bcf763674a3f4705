moe_add_mlir_library(MoeGpuKernels
  Fragment.cpp
  PackedLayout.cpp
  Warp.cpp
  LINK MoeKernelGen)
