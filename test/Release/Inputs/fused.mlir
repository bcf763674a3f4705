module {
  func.func @fused(%arg0: tensor<?x32xf32> {moe.name = "x"}, %arg1: tensor<?x2xi32> {moe.name = "given"}) -> (tensor<?x32xf32> {moe.name = "y"}, tensor<?x2xi32> {moe.name = "ids"}, tensor<?x2xi32> {moe.name = "grouped_ids"}, tensor<?x2xf32> {moe.name = "grouped"}, tensor<?x2xi32> {moe.name = "ranked_ids"}, tensor<?x2xf32> {moe.name = "ranked"}, tensor<?x2xf32> {moe.name = "given_weights"}, tensor<?x2xi32> {moe.name = "order"}, tensor<?x2xi32> {moe.name = "position"}, tensor<2xi32> {moe.name = "counts"}) {
    %0 = moe.weight "router" : tensor<4x32xf32>
    %1 = moe.weight "expert" : tensor<4xf32>
    %ids, %weights = moe.route topk_softmax top 2 %arg0 router %0 logit_bias %1 : (tensor<?x32xf32>, tensor<4x32xf32>, tensor<4xf32>) -> (tensor<?x2xi32>, tensor<?x2xf32>)
    %ids_0, %weights_1 = moe.route sigmoid top 2 %arg0 router %0 selection_bias %1 groups 2 normalize clamp epsilon 1.250000e+00 scale 2.500000e+00 : (tensor<?x32xf32>, tensor<4x32xf32>, tensor<4xf32>) -> (tensor<?x2xi32>, tensor<?x2xf32>)
    %2 = moe.mul_mat %0, %arg0 : (tensor<4x32xf32>, tensor<?x32xf32>) -> tensor<?x4xf32>
    %ids_2, %weights_3 = moe.route sqrt_softplus top 2 %2 selection_bias %1 rank_logits normalize add epsilon 5.000000e-01 : (tensor<?x4xf32>, tensor<4xf32>) -> (tensor<?x2xi32>, tensor<?x2xf32>)
    %ids_4, %weights_5 = moe.route softmax top 2 %arg0 router %0 given_ids %arg1 : (tensor<?x32xf32>, tensor<4x32xf32>, tensor<?x2xi32>) -> (tensor<?x2xi32>, tensor<?x2xf32>)
    %3 = moe.sort %arg1 experts 2 from 2 : tensor<?x2xi32>
    %order, %position, %counts = moe.sort_tables %3 : tensor<?x2xi32>, tensor<?x2xi32>, tensor<2xi32>
    %4 = moe.sort %ids experts 4 : tensor<?x2xi32>
    %5 = moe.weight "merged" : tensor<4x64x32xf16>
    %6 = moe.weight "expert_column" : tensor<4x32xf32>
    %7 = moe.weight "column" : tensor<32xf32>
    %8 = moe.pool_1d max %arg0 : tensor<?x32xf32> -> tensor<?x1xf32>
    %9 = moe.reshape %arg0 : tensor<?x32xf32> -> tensor<?x1x32xf32>
    %10 = moe.grouped_matmul %9, [%5, %5] rows [0, 32] by %4 with(expert_column %6, expert %1, slot %weights_1, token %8, column %7) : (tensor<?x1x32xf32>, tensor<4x64x32xf16>, tensor<4x64x32xf16>, !moe.groups, tensor<4x32xf32>, tensor<4xf32>, tensor<?x2xf32>, tensor<?x1xf32>, tensor<32xf32>) -> tensor<?x2x32xf32> {
    ^bb0(%arg2: f32, %arg3: f32, %arg4: f32, %arg5: f32, %arg6: f32, %arg7: f32, %arg8: f32):
      %16 = moe.add %arg2, %arg4 : f32
      %17 = moe.glu swiglu %16, %arg3 : f32
      %18 = moe.sub %17, %arg5 : f32
      %19 = moe.mul %18, %arg6 : f32
      %20 = moe.div %19, %arg7 : f32
      %21 = moe.add %20, %arg8 : f32
      moe.yield %21
    }
    %11 = moe.weight "quantized" slice 2 of 6 : tensor<4x32x32x!moe.quant<q8_0>>
    %12 = moe.grouped_matmul %10, [%11] rows [0] by %4 : (tensor<?x2x32xf32>, tensor<4x32x32x!moe.quant<q8_0>>, !moe.groups) -> tensor<?x2x32xf32> {
    ^bb0(%arg2: f32):
      moe.yield %arg2
    }
    %13 = moe.weight "dense" : tensor<32x32xbf16>
    %14 = moe.grouped_matmul %arg0, [%13] rows [0] : (tensor<?x32xf32>, tensor<32x32xbf16>) -> tensor<?x32xf32> {
    ^bb0(%arg2: f32):
      %16 = moe.tanh %arg2 : f32
      moe.yield %16
    }
    %15 = moe.combine %12 times(%weights, %weights_3) plus(%14) : (tensor<?x2x32xf32>, tensor<?x2xf32>, tensor<?x2xf32>, tensor<?x32xf32>) -> tensor<?x32xf32>
    return %15, %ids, %ids_0, %weights_1, %ids_2, %weights_3, %weights_5, %order, %position, %counts : tensor<?x32xf32>, tensor<?x2xi32>, tensor<?x2xi32>, tensor<?x2xf32>, tensor<?x2xi32>, tensor<?x2xf32>, tensor<?x2xf32>, tensor<?x2xi32>, tensor<?x2xi32>, tensor<2xi32>
  }
}

