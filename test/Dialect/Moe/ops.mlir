// RUN: moe-opt %s | moe-opt | FileCheck %s
// RUN: moe-opt %s --mlir-print-op-generic | moe-opt | FileCheck %s
// RUN: moe-opt %s --emit-bytecode | moe-opt | FileCheck %s

!row = tensor<?x64xf32>
!ids = tensor<?x2xi32>
!slots = tensor<?x2x32xf32>
!experts = tensor<8x64x64x!moe.quant<q8_0>>

// CHECK-LABEL: @elementwise
func.func @elementwise(%x: !row, %bias: tensor<64xf32>, %tile: tensor<?x16xf32>) {
  // Stored captures have moe.in_place, so it must parse.
  // CHECK: moe.silu %arg0 {moe.in_place, moe.name = "act"} : tensor<?x64xf32>
  %0 = moe.silu %x {moe.in_place, moe.name = "act"} : !row
  // CHECK: moe.scale %arg0 by 2.000000e+00 : tensor
  %1 = moe.scale %x by 2.0 : !row
  // CHECK: moe.scale %arg0 by 2.000000e+00 plus 1.000000e+00 : tensor
  %2 = moe.scale %x by 2.0 plus 1.0 : !row
  // CHECK: moe.clamp %arg0 min 0xFF800000 max 7.000000e+00
  %3 = moe.clamp %x min 0xFF800000 max 7.0 : !row
  // CHECK: moe.add %arg0, %arg0 : tensor<?x64xf32>
  %4 = moe.add %x, %x : (!row, !row) -> !row
  // CHECK: moe.mul %arg1, %arg0 : (tensor<64xf32>, tensor<?x64xf32>) -> tensor<?x64xf32>
  %5 = moe.mul %bias, %x : (tensor<64xf32>, !row) -> !row
  // CHECK: moe.div %arg0, %arg2 : (tensor<?x64xf32>, tensor<?x16xf32>)
  %6 = moe.div %x, %tile : (!row, tensor<?x16xf32>) -> !row
  // CHECK: moe.glu swiglu_oai %arg0, %arg0 alpha 1.500000e+00 limit 7.000000e+00
  %7 = moe.glu swiglu_oai %x, %x alpha 1.5 limit 7.0 : !row
  return
}

// CHECK-LABEL: @layout
func.func @layout(%x: !row, %half: tensor<?x64xbf16>, %cache: tensor<3x?xf16>) {
  // CHECK: moe.weight "w" slice 6 of 8 : tensor<2x4x256x!moe.quant<q4_k>>
  %0 = moe.weight "w" slice 6 of 8 : tensor<2x4x256x!moe.quant<q4_k>>
  // The last element of each token.
  // CHECK: moe.view %arg0 offset 252 strides [256] : tensor<?x64xf32> -> tensor<?xf32>
  %1 = moe.view %x offset 252 strides [256] : !row -> tensor<?xf32>
  // CHECK: moe.repeat %arg0 : tensor<?x64xf32> -> tensor<?x128xf32>
  %2 = moe.repeat %x : !row -> tensor<?x128xf32>
  // CHECK: moe.cast %arg1 : tensor<?x64xbf16> -> tensor<?x64xf32>
  %3 = moe.cast %half : tensor<?x64xbf16> -> !row
  // CHECK: moe.opaque "attend"(%arg0, %arg2)
  %4 = moe.opaque "attend"(%x, %cache) : (!row, tensor<3x?xf16>) -> !row
  // CHECK: moe.pool_1d max %arg0 : tensor<?x64xf32> -> tensor<?x1xf32>
  %5 = moe.pool_1d max %x : !row -> tensor<?x1xf32>
  return
}

// CHECK-LABEL: @fused
func.func @fused(%x: !row, %bias: tensor<8xf32>, %residual: tensor<?x32xf32>) {
  %router = moe.weight "router" : tensor<8x64xf32>
  %w = moe.weight "gate_up" : !experts
  // CHECK: moe.route sigmoid top 2 %arg0 router %0 selection_bias %arg1 rank_logits groups 4 use 2 normalize add epsilon 5.000000e-01 scale 2.500000e+00 :
  %ids, %weights = moe.route sigmoid top 2 %x router %router selection_bias %bias
      rank_logits groups 4 use 2 normalize add epsilon 0.5 scale 2.5
      : (!row, tensor<8x64xf32>, tensor<8xf32>) -> (!ids, tensor<?x2xf32>)
  // CHECK: moe.sort %ids experts 8 : tensor<?x2xi32>
  %groups = moe.sort %ids experts 8 : !ids
  // CHECK: moe.sort %ids experts 2 from 6 : tensor<?x2xi32>
  %last = moe.sort %ids experts 2 from 6 : !ids
  // CHECK: moe.sort_tables %2 : tensor<?x2xi32>, tensor<?x2xi32>, tensor<8xi32>
  %tables:3 = moe.sort_tables %groups : !ids, !ids, tensor<8xi32>
  %rows = moe.reshape %x : !row -> tensor<?x1x64xf32>
  // CHECK: moe.grouped_matmul %4, [%1, %1] rows [0, 32] by %2 with(expert %arg1, slot %weights) :
  %h = moe.grouped_matmul %rows, [%w, %w] rows [0, 32] by %groups with(expert %bias, slot %weights)
      : (tensor<?x1x64xf32>, !experts, !experts, !moe.groups, tensor<8xf32>, tensor<?x2xf32>) -> !slots {
  ^bb0(%gate: f32, %up: f32, %expert: f32, %slot: f32):
    // CHECK: moe.glu swiglu %arg3, %arg4 : f32
    %0 = moe.glu swiglu %gate, %up : f32
    moe.yield %0
  }
  // CHECK: moe.combine %5 times(%weights) plus(%arg2) :
  %y = moe.combine %h times(%weights) plus(%residual)
      : (!slots, tensor<?x2xf32>, tensor<?x32xf32>) -> tensor<?x32xf32>
  return
}
