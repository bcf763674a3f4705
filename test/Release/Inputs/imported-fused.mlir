module attributes {moe.architecture = "deepseek2"} {
  func.func @layer1(%arg0: tensor<?x256xf32> {moe.name = "x"}) -> (tensor<?x256xf32> {moe.name = "y"}, tensor<?x2xi32> {moe.name = "ids"}) attributes {moe.layer = 1 : i64} {
    %0 = moe.weight "blk.1.ffn_gate_inp.weight" : tensor<4x256xf32>
    %1 = moe.weight "blk.1.exp_probs_b.bias" : tensor<4xf32>
    %ids, %weights = moe.route sigmoid top 2 %arg0 router %0 selection_bias %1 groups 2 normalize clamp epsilon 6.10351563E-5 scale 2.500000e+00 : (tensor<?x256xf32>, tensor<4x256xf32>, tensor<4xf32>) -> (tensor<?x2xi32>, tensor<?x2xf32>)
    %2 = moe.reshape %arg0 : tensor<?x256xf32> -> tensor<?x1x256xf32>
    %3 = moe.weight "blk.1.ffn_up_exps.weight" : tensor<4x32x256x!moe.quant<q4_k>>
    %4 = moe.sort %ids experts 4 : tensor<?x2xi32>
    %5 = moe.weight "blk.1.ffn_gate_exps.weight" : tensor<4x32x256x!moe.quant<q4_k>>
    %6 = moe.grouped_matmul %2, [%5, %3] rows [0, 0] by %4 : (tensor<?x1x256xf32>, tensor<4x32x256x!moe.quant<q4_k>>, tensor<4x32x256x!moe.quant<q4_k>>, !moe.groups) -> tensor<?x2x32xf32> {
    ^bb0(%arg1: f32, %arg2: f32):
      %15 = moe.glu swiglu %arg1, %arg2 : f32
      moe.yield %15
    }
    %7 = moe.weight "blk.1.ffn_down_exps.weight" : tensor<4x256x32x!moe.quant<q8_0>>
    %8 = moe.grouped_matmul %6, [%7] rows [0] by %4 : (tensor<?x2x32xf32>, tensor<4x256x32x!moe.quant<q8_0>>, !moe.groups) -> tensor<?x2x256xf32> {
    ^bb0(%arg1: f32):
      moe.yield %arg1
    }
    %9 = moe.weight "blk.1.ffn_up_shexp.weight" : tensor<32x256x!moe.quant<q8_0>>
    %10 = moe.weight "blk.1.ffn_gate_shexp.weight" : tensor<32x256x!moe.quant<q8_0>>
    %11 = moe.grouped_matmul %arg0, [%10, %9] rows [0, 0] : (tensor<?x256xf32>, tensor<32x256x!moe.quant<q8_0>>, tensor<32x256x!moe.quant<q8_0>>) -> tensor<?x32xf32> {
    ^bb0(%arg1: f32, %arg2: f32):
      %15 = moe.glu swiglu %arg1, %arg2 : f32
      moe.yield %15
    }
    %12 = moe.weight "blk.1.ffn_down_shexp.weight" : tensor<256x32x!moe.quant<q8_0>>
    %13 = moe.grouped_matmul %11, [%12] rows [0] : (tensor<?x32xf32>, tensor<256x32x!moe.quant<q8_0>>) -> tensor<?x256xf32> {
    ^bb0(%arg1: f32):
      moe.yield %arg1
    }
    %14 = moe.combine %8 times(%weights) plus(%13) : (tensor<?x2x256xf32>, tensor<?x2xf32>, tensor<?x256xf32>) -> tensor<?x256xf32>
    return %14, %ids : tensor<?x256xf32>, tensor<?x2xi32>
  }
}

