// RUN: moe-opt %s --moe-drop-rescale | FileCheck %s

!slots = tensor<?x2x8xf32>
!factor = tensor<?x2x1xf32>
!ids = tensor<?x2xi32>
!w = tensor<4x8x8xf32>

// CHECK-LABEL: @power_of_two
// CHECK-NEXT: %0 = moe.mul_mat_id %arg0, %arg1, %arg2
// CHECK-NEXT: return %0
func.func @power_of_two(%w: !w, %h: !slots, %ids: !ids, %bits: !factor) -> !slots {
  %bounded = moe.clamp %bits min 0.0 max 127.0 : !factor
  %log = moe.scale %bounded by 0.693147182 : !factor
  %power = moe.exp %log : !factor
  %small = moe.div %h, %power : (!slots, !factor) -> !slots
  %0 = moe.mul_mat_id %w, %small, %ids : (!w, !slots, !ids) -> !slots
  %1 = moe.mul %0, %power : (!slots, !factor) -> !slots
  return %1 : !slots
}

// CHECK-LABEL: @divisor_may_be_infinite
// CHECK: moe.div
// CHECK: moe.mul %
func.func @divisor_may_be_infinite(%w: !w, %h: !slots, %ids: !ids, %bits: !factor) -> !slots {
  %bounded = moe.clamp %bits min 0.0 max 200.0 : !factor
  %log = moe.scale %bounded by 0.693147182 : !factor
  %power = moe.exp %log : !factor
  %small = moe.div %h, %power : (!slots, !factor) -> !slots
  %0 = moe.mul_mat_id %w, %small, %ids : (!w, !slots, !ids) -> !slots
  %1 = moe.mul %0, %power : (!slots, !factor) -> !slots
  return %1 : !slots
}
