moe_add_mlir_library(MoeKernelGen
  Arithmetic.cpp
  Builder.cpp
  Cpu/ByteDot.cpp
  Cpu/FloatMatmul.cpp
  Cpu/InstructionSet.cpp
  Cpu/IntegerMatmul.cpp
  Cpu/RoundedRows.cpp
  Cpu/RowTiles.cpp
  Cpu/StripLayout.cpp
  Cpu/StripProduct.cpp
  Cpu/Vectors.cpp
  CurrentTarget.cpp
  Decode.cpp
  Scalar.cpp
  Value.cpp
  LINK MoeDialect MoeFormat MoeKernDialect MoeTarget)
add_subdirectory(Gpu)
