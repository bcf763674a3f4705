moe_add_mlir_library(MoeReference
  Elementwise.cpp
  Fused.cpp
  Interpreter.cpp
  Matrix.cpp
  Primitives.cpp
  Rows.cpp
  LINK MoeDialect MoeModel MoeTransforms)
