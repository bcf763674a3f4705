// RUN: moe-opt %s --moe-fuse-addends | FileCheck %s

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
