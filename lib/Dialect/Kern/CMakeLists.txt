moe_add_mlir_library(MoeKernDialect Kernel.cpp KernOps.cpp)
