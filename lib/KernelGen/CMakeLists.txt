moe_add_mlir_library(MoeKernelGen
  Arithmetic.cpp
  Builder.cpp
  Decode.cpp
  Value.cpp
  LINK MoeFormat MoeKernDialect)
