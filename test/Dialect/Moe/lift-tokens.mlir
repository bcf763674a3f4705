// RUN: moe-opt %s --moe-lift-tokens | FileCheck %s
// RUN: moe-opt %s --moe-fuse --verify-diagnostics | FileCheck %s --check-prefix=FUSED

// Every size is 2: only the ops tell which dimension counts tokens.
// CHECK-LABEL: @all_sizes_equal(%arg0: tensor<2x2xf32>) -> tensor<2x2xf32> attributes {moe.tokens = 2
// CHECK: moe.mul_mat {{.*}} : (tensor<2x2xf32>, tensor<?x2xf32>) -> tensor<?x2xf32>
// CHECK: moe.add {{.*}} : (tensor<?x2xf32>, tensor<1x2xf32>) -> tensor<?x2xf32>
// FUSED-LABEL: @all_sizes_equal
// FUSED: %[[X:.*]] = moe.token_cast %arg0 : tensor<2x2xf32> -> tensor<?x2xf32>
// FUSED: moe.route softmax top 2 %[[X]] router %{{.*}} logit_bias
// FUSED: moe.grouped_matmul
// FUSED: %[[Y:.*]] = moe.combine %{{.*}} times(%weights) plus(%[[X]])
// FUSED-NEXT: moe.token_cast %[[Y]] : tensor<?x2xf32> -> tensor<2x2xf32>
!square = tensor<2x2xf32>
!cube = tensor<2x2x2xf32>
!column = tensor<2x2x1xf32>
!ids = tensor<2x2xi32>
func.func @all_sizes_equal(%x: !square) -> !square {
  %router = moe.weight "router" : !square
  %bias = moe.weight "bias" : tensor<2xf32>
  %experts = moe.weight "experts" : !cube
  %raw = moe.mul_mat %router, %x : (!square, !square) -> !square
  %logits = moe.add %raw, %bias : (!square, tensor<2xf32>) -> !square
  %scores = moe.soft_max %logits : !square
  %ids = moe.argsort desc %scores : !square -> !ids
  %table = moe.reshape %scores : !square -> !column
  %weights = moe.get_rows %table, %ids : (!column, !ids) -> !column
  %rows = moe.reshape %x : !square -> tensor<2x1x2xf32>
  %slots = moe.mul_mat_id %experts, %rows, %ids : (!cube, tensor<2x1x2xf32>, !ids) -> !cube
  %weighted = moe.mul %slots, %weights : (!cube, !column) -> !cube
  %0 = moe.view %weighted offset 0 strides [16, 4] : !cube -> !square
  %1 = moe.view %weighted offset 8 strides [16, 4] : !cube -> !square
  %sum = moe.add %0, %1 : !square
  %y = moe.add %sum, %x : !square
  return %y : !square
}

// ggml's shapes for one token have no dimension for it. The scale is looked up
// in a table that was never repeated, and the residual is a port of its own.
// CHECK-LABEL: @one_token_without_a_dimension
// CHECK-SAME: moe.tokens = 1
// FUSED-LABEL: @one_token_without_a_dimension
// FUSED: moe.route sigmoid top 2 %{{.*}} router %{{.*}} selection_bias %arg1 normalize add
// FUSED: moe.grouped_matmul {{.*}} rows [0, 3] by %{{.*}} with(expert %
// FUSED: moe.combine %{{.*}} times(%weights) plus(
// FUSED-NEXT: moe.token_cast %{{.*}} : tensor<?x3xf32> -> tensor<3xf32>
func.func @one_token_without_a_dimension(%x: tensor<8xf32>, %bias: tensor<4xf32>,
                                         %residual: tensor<3xf32>) -> tensor<3xf32> {
  %router = moe.weight "router" : tensor<4x8xf32>
  %experts = moe.weight "experts" : tensor<4x6x8xf16>
  %scales = moe.weight "scales" : tensor<4x1xf32>
  %logits = moe.mul_mat %router, %x : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4xf32>
  %scores = moe.sigmoid %logits : tensor<4xf32>
  %keys = moe.add %bias, %scores : tensor<4xf32>
  %order = moe.argsort desc %keys : tensor<4xf32> -> tensor<4xi32>
  %top = moe.view %order offset 0 strides [4] : tensor<4xi32> -> tensor<2xi32>
  %table = moe.reshape %scores : tensor<4xf32> -> tensor<4x1xf32>
  %chosen = moe.get_rows %table, %top : (tensor<4x1xf32>, tensor<2xi32>) -> tensor<2x1xf32>
  %flat = moe.reshape %chosen : tensor<2x1xf32> -> tensor<2xf32>
  %total = moe.sum_rows %flat : tensor<2xf32> -> tensor<1xf32>
  %shares = moe.div %flat, %total : (tensor<2xf32>, tensor<1xf32>) -> tensor<2xf32>
  %weights = moe.reshape %shares : tensor<2xf32> -> tensor<2x1xf32>
  %ids = moe.reshape %top : tensor<2xi32> -> tensor<1x2xi32>
  %rows = moe.reshape %x : tensor<8xf32> -> tensor<1x1x8xf32>
  %both = moe.mul_mat_id %experts, %rows, %ids : (tensor<4x6x8xf16>, tensor<1x1x8xf32>, tensor<1x2xi32>) -> tensor<1x2x6xf32>
  %scale = moe.get_rows %scales, %top : (tensor<4x1xf32>, tensor<2xi32>) -> tensor<2x1xf32>
  %scaled = moe.mul %both, %scale : (tensor<1x2x6xf32>, tensor<2x1xf32>) -> tensor<1x2x6xf32>
  %gate = moe.view %scaled offset 0 strides [24, 4] : tensor<1x2x6xf32> -> tensor<2x3xf32>
  %up = moe.view %scaled offset 12 strides [24, 4] : tensor<1x2x6xf32> -> tensor<2x3xf32>
  %slots = moe.glu swiglu %gate, %up : tensor<2x3xf32>
  %weighted = moe.mul %slots, %weights : (tensor<2x3xf32>, tensor<2x1xf32>) -> tensor<2x3xf32>
  %0 = moe.view %weighted offset 0 strides [4] : tensor<2x3xf32> -> tensor<3xf32>
  %1 = moe.view %weighted offset 12 strides [4] : tensor<2x3xf32> -> tensor<3xf32>
  %sum = moe.add %0, %1 : tensor<3xf32>
  %y = moe.add %residual, %sum : tensor<3xf32>
  return %y : tensor<3xf32>
}

// An op that mixes tokens keeps its shapes, and the rest fuses around it.
// CHECK-LABEL: @batch_of_sequences
// CHECK: moe.token_cast %arg0 : tensor<2x3x8xbf16> -> tensor<?x8xbf16>
// CHECK: moe.sum_rows %{{.*}} : tensor<48xf32> -> tensor<1xf32>
// FUSED-LABEL: @batch_of_sequences
// FUSED: moe.grouped_matmul
// FUSED: moe.silu %{{.*}} : f32
func.func @batch_of_sequences(%port: tensor<2x3x8xbf16>) -> tensor<1xf32> {
  %w = moe.weight "w" : tensor<8x8xf16>
  %x = moe.cast %port : tensor<2x3x8xbf16> -> tensor<2x3x8xf32>
  %0 = moe.mul_mat %w, %x : (tensor<8x8xf16>, tensor<2x3x8xf32>) -> tensor<2x3x8xf32>
  %1 = moe.reshape %0 : tensor<2x3x8xf32> -> tensor<48xf32>
  %2 = moe.silu %1 : tensor<48xf32>
  // expected-remark @below {{fused ops work token by token, and this op has no dimension T}}
  %3 = moe.sum_rows %2 : tensor<48xf32> -> tensor<1xf32>
  return %3 : tensor<1xf32>
}

// CHECK-LABEL: @has_its_own_tokens
// CHECK-NOT: moe.token
func.func @has_its_own_tokens(%x: tensor<?x2xf32>, %rows: !cube, %ids: !ids) -> !cube {
  %w = moe.weight "w" : !cube
  // expected-remark @below {{its token count is fixed, and is not the function's T}}
  %0 = moe.mul_mat_id %w, %rows, %ids : (!cube, !cube, !ids) -> !cube
  return %0 : !cube
}
