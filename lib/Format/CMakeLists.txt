moe_add_library(MoeFormat
  BlockExpr.cpp
  CheckpointFormats.cpp
  Decode.cpp
  Formats.cpp
  GridFormats.cpp
  RotatedFormats.cpp ScalarFormats.cpp)
# A fused multiply-add would not give ggml's bits.
target_compile_options(MoeFormat PRIVATE -ffp-contract=off)
