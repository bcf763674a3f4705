moe_add_mlir_library(MoeKernelGen
  Arithmetic.cpp
  Builder.cpp
  Cpu/BlockedMatmul.cpp
  Decode.cpp
  Scalar.cpp
  Value.cpp
  LINK MoeDialect MoeFormat MoeKernDialect)
add_subdirectory(Gpu)
