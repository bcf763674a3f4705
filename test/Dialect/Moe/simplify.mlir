// RUN: moe-opt %s --moe-simplify | FileCheck %s

!row = tensor<?x8xf32>

// CHECK-LABEL: @chain_of_layouts
// CHECK-NEXT: moe.reshape %arg0 : tensor<?x8xf32> -> tensor<?x4x2xf32>
// CHECK-NEXT: return %0, %arg0
func.func @chain_of_layouts(%x: !row) -> (tensor<?x4x2xf32>, !row) {
  %0 = moe.view %x offset 0 strides [32, 12, 4] : !row -> tensor<?x1x8xf32>
  %1 = moe.cont %0 : tensor<?x1x8xf32> -> tensor<?x4x2xf32>
  %2 = moe.reshape %1 : tensor<?x4x2xf32> -> !row
  return %1, %2 : tensor<?x4x2xf32>, !row
}

// CHECK-LABEL: @transpose_stays
// CHECK-NEXT: moe.view %arg0 offset 0 strides [32, 4, 8]
func.func @transpose_stays(%x: !row) -> tensor<?x2x4xf32> {
  %0 = moe.reshape %x : !row -> tensor<?x4x2xf32>
  %1 = moe.view %0 offset 0 strides [32, 4, 8] : tensor<?x4x2xf32> -> tensor<?x2x4xf32>
  return %1 : tensor<?x2x4xf32>
}

// One repeat must stay, to give the result its shape.
// CHECK-LABEL: @repeats
// CHECK-NEXT: %0 = moe.repeat %arg1
// CHECK-NEXT: moe.mul %arg0, %0
func.func @repeats(%a: tensor<8xf32>, %b: tensor<1xf32>) -> !row {
  %0 = moe.repeat %a : tensor<8xf32> -> !row
  %1 = moe.repeat %b : tensor<1xf32> -> !row
  %2 = moe.mul %0, %1 : !row
  return %2 : !row
}
