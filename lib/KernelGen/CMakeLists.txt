moe_add_mlir_library(MoeKernelGen
  Arithmetic.cpp
  Builder.cpp
  Cpu/BlockedMatmul.cpp
  CurrentTarget.cpp
  Decode.cpp
  Scalar.cpp
  Value.cpp
  LINK MoeDialect MoeFormat MoeKernDialect MoeTarget)
add_subdirectory(Gpu)
