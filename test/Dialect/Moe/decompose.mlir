// RUN: moe-opt %s --moe-decompose | FileCheck %s
// RUN: moe-opt %s --moe-decompose --moe-fuse --verify-diagnostics | FileCheck %s --check-prefix=AGAIN

!ids = tensor<?x2xi32>
!weights = tensor<?x2xf32>
!slots = tensor<?x2x6xf32>

// CHECK-LABEL: @route
// CHECK-NEXT: moe.sigmoid
// CHECK-NEXT: moe.add
// CHECK: moe.fill %{{.*}} with 0xFF800000
// CHECK: moe.set_rows
// CHECK: moe.argsort desc
// CHECK: moe.scale %{{.*}} by 1.000000e+00 plus 2.500000e-01
// CHECK-NEXT: moe.div
// CHECK-NEXT: moe.scale %{{.*}} by 2.500000e+00
// AGAIN-LABEL: @route
// AGAIN-NEXT: moe.route sigmoid top 2 %arg0 selection_bias %arg1 groups 4 use 2 normalize add epsilon 2.500000e-01 scale 2.500000e+00 :
// AGAIN-NEXT: return
func.func @route(%logits: tensor<?x16xf32>, %bias: tensor<16xf32>) -> (!ids, !weights) {
  %ids, %weights = moe.route sigmoid top 2 %logits selection_bias %bias
      groups 4 use 2 normalize add epsilon 0.25 scale 2.5
      : (tensor<?x16xf32>, tensor<16xf32>) -> (!ids, !weights)
  return %ids, %weights : !ids, !weights
}

// CHECK-LABEL: @experts
// CHECK-NEXT: moe.weight
// CHECK-NEXT: moe.mul_mat_id
// CHECK-NEXT: moe.add_id
// CHECK-NEXT: moe.reshape
// CHECK-NEXT: moe.mul
// CHECK-NEXT: %[[S0:.*]] = moe.view %{{.*}} offset 0 strides [48, 4]
// CHECK-NEXT: %[[S1:.*]] = moe.view %{{.*}} offset 24 strides [48, 4]
// CHECK-NEXT: moe.add %[[S0]], %[[S1]]
// CHECK-NEXT: return
// AGAIN-LABEL: @experts
// AGAIN: moe.grouped_matmul {{.*}} with(expert_column %arg3)
// AGAIN: moe.combine %{{.*}} times(%arg2) :
func.func @experts(%x: tensor<?x1x8xf32>, %ids: !ids, %weights: !weights, %bias: tensor<4x6xf32>) -> tensor<?x6xf32> {
  %w = moe.weight "w" : tensor<4x6x8xf16>
  %groups = moe.sort %ids experts 4 : !ids
  %h = moe.grouped_matmul %x, [%w] rows [0] by %groups with(expert_column %bias)
      : (tensor<?x1x8xf32>, tensor<4x6x8xf16>, !moe.groups, tensor<4x6xf32>) -> !slots {
  ^bb0(%sum: f32, %b: f32):
    %0 = moe.add %sum, %b : f32
    moe.yield %0
  }
  %y = moe.combine %h times(%weights) : (!slots, !weights) -> tensor<?x6xf32>
  return %y : tensor<?x6xf32>
}
