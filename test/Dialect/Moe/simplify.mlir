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

!slots = tensor<?x2x8xf32>
!ids = tensor<?x2xi32>

// CHECK-LABEL: @ops_take_the_shape_of_their_product
// CHECK: %[[P:.*]] = moe.mul_mat_id
// CHECK-NEXT: %[[S:.*]] = moe.silu %[[P]] : tensor<?x2x8xf32>
// CHECK-NEXT: %[[M:.*]] = moe.mul %arg2, %[[S]] : (tensor<8xf32>, tensor<?x2x8xf32>)
// CHECK-NEXT: moe.reshape %[[M]] : tensor<?x2x8xf32> -> tensor<?x16xf32>
func.func @ops_take_the_shape_of_their_product(%x: !slots, %ids: !ids, %gain: tensor<8xf32>) -> tensor<?x16xf32> {
  %w = moe.weight "w" : tensor<4x8x8xf32>
  %0 = moe.mul_mat_id %w, %x, %ids : (tensor<4x8x8xf32>, !slots, !ids) -> !slots
  %1 = moe.reshape %0 : !slots -> tensor<?x16xf32>
  %2 = moe.silu %1 : tensor<?x16xf32>
  %3 = moe.mul %gain, %2 : (tensor<8xf32>, tensor<?x16xf32>) -> tensor<?x16xf32>
  return %3 : tensor<?x16xf32>
}

// A factor for each half of a row has no shape beside the product's.
// CHECK-LABEL: @broadcast_needs_its_shape
// CHECK: moe.mul {{.*}} : (tensor<?x4x4xf32>, tensor<?x4x1xf32>)
func.func @broadcast_needs_its_shape(%x: !slots, %ids: !ids, %f: tensor<?x4x1xf32>) -> tensor<?x4x4xf32> {
  %w = moe.weight "w" : tensor<4x8x8xf32>
  %0 = moe.mul_mat_id %w, %x, %ids : (tensor<4x8x8xf32>, !slots, !ids) -> !slots
  %1 = moe.reshape %0 : !slots -> tensor<?x4x4xf32>
  %2 = moe.mul %1, %f : (tensor<?x4x4xf32>, tensor<?x4x1xf32>) -> tensor<?x4x4xf32>
  return %2 : tensor<?x4x4xf32>
}

// CHECK-LABEL: @one_slot_times_its_weight
// CHECK: %[[ALL:.*]] = moe.mul {{.*}} : (tensor<?x2x8xf32>, tensor<?x2x1xf32>)
// CHECK-NEXT: moe.view %[[ALL]] offset 32 strides [64, 4]
func.func @one_slot_times_its_weight(%x: !slots, %ids: !ids, %f: tensor<?x2xf32>) -> !row {
  %w = moe.weight "w" : tensor<4x8x8xf32>
  %0 = moe.mul_mat_id %w, %x, %ids : (tensor<4x8x8xf32>, !slots, !ids) -> !slots
  %1 = moe.view %0 offset 32 strides [64, 4] : !slots -> !row
  %2 = moe.view %f offset 4 strides [8, 4] : tensor<?x2xf32> -> tensor<?x1xf32>
  %3 = moe.mul %1, %2 : (!row, tensor<?x1xf32>) -> !row
  return %3 : !row
}
