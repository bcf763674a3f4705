// RUN: moe-opt %s --moe-fuse-combine --moe-report-unfused --verify-diagnostics | FileCheck %s --check-prefixes=CHECK,EXACT
// RUN: moe-opt %s --moe-fuse-combine="reassociate" | FileCheck %s --check-prefixes=CHECK,ANY

!slots = tensor<?x3x5xf32>
!factor = tensor<?x3x1xf32>
!row = tensor<?x5xf32>

// CHECK-LABEL: @any_order_of_ops_and_operands
// CHECK-DAG: %[[SCALE:.*]] = moe.reshape %arg1
// CHECK-DAG: %[[WEIGHT:.*]] = moe.reshape %arg2
// CHECK-NEXT: %[[Y:.*]] = moe.combine %arg0 times(%[[SCALE]], %[[WEIGHT]]) :
// CHECK-NEXT: return %[[Y]]
func.func @any_order_of_ops_and_operands(%x: !slots, %scale: !factor, %weight: !factor) -> !row {
  %scaled = moe.mul %scale, %x : (!factor, !slots) -> !slots
  %p = moe.mul %scaled, %weight : (!slots, !factor) -> !slots
  %s1 = moe.view %p offset 20 strides [60, 4] : !slots -> !row
  %s0 = moe.view %p offset 0 strides [60, 4] : !slots -> !row
  %0 = moe.add %s1, %s0 : !row
  %s2 = moe.view %p offset 40 strides [60, 4] : !slots -> !row
  %1 = moe.add %s2, %0 : !row
  return %1 : !row
}

// CHECK-LABEL: @one_slot
// CHECK: moe.combine %arg0 times(%0) :
// CHECK-NOT: moe.mul
func.func @one_slot(%x: tensor<?x1x5xf32>, %weight: tensor<?x1x1xf32>) -> !row {
  %p = moe.mul %x, %weight : (tensor<?x1x5xf32>, tensor<?x1x1xf32>) -> tensor<?x1x5xf32>
  %s0 = moe.view %p offset 0 strides [20, 4] : tensor<?x1x5xf32> -> !row
  %y = moe.cont %s0 : !row -> !row
  return %y : !row
}

// CHECK-LABEL: @flat_source
// CHECK-NEXT: moe.reshape %arg0 : tensor<?x10xf32> -> tensor<?x2x5xf32>
// CHECK-NEXT: moe.combine
func.func @flat_source(%x: tensor<?x10xf32>) -> !row {
  %s0 = moe.view %x offset 0 strides [40, 4] : tensor<?x10xf32> -> !row
  %s1 = moe.view %x offset 20 strides [40, 4] : tensor<?x10xf32> -> !row
  %y = moe.add %s0, %s1 : !row
  return %y : !row
}

// CHECK-LABEL: @product_is_an_output
// CHECK-NEXT: %0 = moe.mul
// CHECK-NEXT: moe.combine %0 :
func.func @product_is_an_output(%x: !slots, %weight: !factor) -> (!row, !slots) {
  // expected-remark @below {{not fused: the weighted slots have a user besides their sum}}
  %p = moe.mul %x, %weight : (!slots, !factor) -> !slots
  %s0 = moe.view %p offset 0 strides [60, 4] : !slots -> !row
  %s1 = moe.view %p offset 20 strides [60, 4] : !slots -> !row
  %s2 = moe.view %p offset 40 strides [60, 4] : !slots -> !row
  %0 = moe.add %s0, %s1 : !row
  %1 = moe.add %0, %s2 : !row
  return %1, %p : !row, !slots
}

// CHECK-LABEL: @partial_sum_is_an_output
// CHECK-NOT: moe.combine
func.func @partial_sum_is_an_output(%p: !slots) -> (!row, !row) {
  %s0 = moe.view %p offset 0 strides [60, 4] : !slots -> !row
  %s1 = moe.view %p offset 20 strides [60, 4] : !slots -> !row
  %s2 = moe.view %p offset 40 strides [60, 4] : !slots -> !row
  // expected-remark @below {{the sum of the first 2 of 3 slots has another user}}
  %0 = moe.add %s0, %s1 : !row
  %1 = moe.add %0, %s2 : !row
  return %1, %0 : !row, !row
}

// A warm-up graph does this: it routes to every expert and sums only k.
// CHECK-LABEL: @missing_slot
// CHECK-NOT: moe.combine
func.func @missing_slot(%p: !slots) -> !row {
  // expected-remark @below {{slot 2 of 3 is missing from the sum}}
  %s0 = moe.view %p offset 0 strides [60, 4] : !slots -> !row
  %s1 = moe.view %p offset 20 strides [60, 4] : !slots -> !row
  %0 = moe.add %s0, %s1 : !row
  return %0 : !row
}

// CHECK-LABEL: @repeated_slot
// CHECK-NOT: moe.combine
func.func @repeated_slot(%p: !slots) -> !row {
  // expected-remark @below {{slot 1 of 3 is added twice}}
  %s0 = moe.view %p offset 0 strides [60, 4] : !slots -> !row
  %s1 = moe.view %p offset 20 strides [60, 4] : !slots -> !row
  %0 = moe.add %s0, %s1 : !row
  %1 = moe.add %0, %s1 : !row
  return %1 : !row
}

// CHECK-LABEL: @wrong_stride
// CHECK-NOT: moe.combine
func.func @wrong_stride(%p: !slots) -> !row {
  %s0 = moe.view %p offset 0 strides [60, 4] : !slots -> !row
  // expected-remark @below {{strides [60, 4] and an offset that is a multiple of 20, but this view has 5 elements, strides [20, 4] and offset 20}}
  %s1 = moe.view %p offset 20 strides [20, 4] : !slots -> !row
  %s2 = moe.view %p offset 40 strides [60, 4] : !slots -> !row
  %0 = moe.add %s0, %s1 : !row
  %1 = moe.add %0, %s2 : !row
  return %1 : !row
}

// CHECK-LABEL: @other_order_of_additions
// EXACT-NOT: moe.combine
// ANY-NEXT: %0 = moe.combine %arg0 :
// ANY-NEXT: %1 = moe.add %0, %arg1
// ANY-NEXT: return %1
func.func @other_order_of_additions(%p: !slots, %residual: !row) -> !row {
  // expected-remark @below {{reassociate=true allows the change in rounding}}
  %s0 = moe.view %p offset 0 strides [60, 4] : !slots -> !row
  %s1 = moe.view %p offset 20 strides [60, 4] : !slots -> !row
  %s2 = moe.view %p offset 40 strides [60, 4] : !slots -> !row
  %0 = moe.add %residual, %s0 : !row
  %1 = moe.add %s1, %s2 : !row
  %2 = moe.add %0, %1 : !row
  return %2 : !row
}

// CHECK-LABEL: @sum_of_the_transpose
// CHECK: moe.combine %arg0 times(
// CHECK-NOT: moe.sum_rows
func.func @sum_of_the_transpose(%x: !slots, %weight: !factor) -> tensor<?x5x1xf32> {
  %p = moe.mul %x, %weight : (!slots, !factor) -> !slots
  %0 = moe.view %p offset 0 strides [60, 4, 20] : !slots -> tensor<?x5x3xf32>
  %1 = moe.cont %0 : tensor<?x5x3xf32> -> tensor<?x5x3xf32>
  %2 = moe.sum_rows %1 : tensor<?x5x3xf32> -> tensor<?x5x1xf32>
  return %2 : tensor<?x5x1xf32>
}
