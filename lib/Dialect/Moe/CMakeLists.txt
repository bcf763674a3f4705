moe_add_mlir_library(MoeDialect
  IR/Builders.cpp
  IR/Dialect.cpp
  IR/Types.cpp
  IR/Verify.cpp
  LINK MoeFormat)

moe_add_mlir_library(MoeTransforms
  Transforms/Pipeline.cpp
  LINK MoeDialect)
