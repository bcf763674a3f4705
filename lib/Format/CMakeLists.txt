moe_add_library(MoeFormat BlockExpr.cpp Decode.cpp Formats.cpp)
# A fused multiply-add would not give ggml's bits.
target_compile_options(MoeFormat PRIVATE -ffp-contract=off)
