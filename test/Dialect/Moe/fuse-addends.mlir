// RUN: moe-opt %s --moe-fuse-shared --moe-fuse-addends | FileCheck %s

!slots = tensor<?x3x5xf32>
!row = tensor<?x5xf32>

// CHECK-LABEL: @shared_then_residual
// CHECK-NEXT: %0 = moe.silu
// CHECK-NEXT: %1 = moe.combine %arg0 plus(%0, %arg1) :
// CHECK-NEXT: return %1
func.func @shared_then_residual(%slots: !slots, %x: !row) -> !row {
  %sum = moe.combine %slots : (!slots) -> !row
  %shared = moe.silu %x : !row
  %0 = moe.add %sum, %shared : !row
  %1 = moe.add %x, %0 : !row
  return %1 : !row
}

// CHECK-LABEL: @sum_is_an_output
// CHECK-NEXT: moe.combine %arg0 :
// CHECK-NEXT: moe.add
func.func @sum_is_an_output(%slots: !slots, %x: !row) -> (!row, !row) {
  %sum = moe.combine %slots : (!slots) -> !row
  %0 = moe.add %sum, %x : !row
  return %0, %sum : !row, !row
}

// CHECK-LABEL: @broadcast
// CHECK-NEXT: moe.combine %arg0 :
// CHECK-NEXT: moe.add
func.func @broadcast(%slots: !slots, %bias: tensor<5xf32>) -> !row {
  %sum = moe.combine %slots : (!slots) -> !row
  %0 = moe.add %sum, %bias : (!row, tensor<5xf32>) -> !row
  return %0 : !row
}

// CHECK-LABEL: @two_dense_matmuls
// CHECK: %[[A:.*]] = moe.grouped_matmul %arg0
// CHECK: %[[B:.*]] = moe.grouped_matmul %arg1
// CHECK: %[[Y:.*]] = moe.combine %[[B]] plus(%[[A]], %arg0) :
// CHECK-NEXT: return %[[Y]]
func.func @two_dense_matmuls(%x: !row, %h: !row) -> !row {
  %w = moe.weight "w" : tensor<5x5xf16>
  %a = moe.mul_mat %w, %x : (tensor<5x5xf16>, !row) -> !row
  %b = moe.mul_mat %w, %h : (tensor<5x5xf16>, !row) -> !row
  %0 = moe.add %a, %b : !row
  %1 = moe.add %0, %x : !row
  return %1 : !row
}
