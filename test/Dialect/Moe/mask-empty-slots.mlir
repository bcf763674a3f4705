// RUN: moe-opt %s --moe-mask-empty-slots | FileCheck %s
// RUN: moe-opt %s --moe-mask-empty-slots --moe-mask-empty-slots | FileCheck %s

!w = tensor<4x8x8xf32>
!ids = tensor<?x2xi32>
!slots = tensor<?x2x8xf32>
!factor = tensor<?x2x1xf32>

// CHECK-LABEL: @once_at_the_end_of_a_chain
// CHECK-NOT: moe.get_rows
// CHECK: moe.silu
// CHECK: moe.scale %{{.*}} by 5.000000e-01 plus -7.500000e-01
// CHECK: moe.get_rows {{.*}} -> tensor<?x2x1x8xf32>
// CHECK-NEXT: moe.reshape
// CHECK-NEXT: return
func.func @once_at_the_end_of_a_chain(%x: !slots, %ids: !ids, %f: !factor) -> !slots {
  %w = moe.weight "w" : !w
  %0 = moe.mul_mat_id %w, %x, %ids : (!w, !slots, !ids) -> !slots
  %1 = moe.mul %f, %0 : (!factor, !slots) -> !slots
  %2 = moe.div %1, %f : (!slots, !factor) -> !slots
  %3 = moe.silu %2 : !slots
  return %3 : !slots
}

// CHECK-LABEL: @the_next_product_skips_the_slot
// CHECK-NOT: moe.get_rows
func.func @the_next_product_skips_the_slot(%x: !slots, %ids: !ids, %f: !factor) -> !slots {
  %w = moe.weight "w" : !w
  %0 = moe.mul_mat_id %w, %x, %ids : (!w, !slots, !ids) -> !slots
  %1 = moe.mul %0, %f : (!slots, !factor) -> !slots
  %2 = moe.mul_mat_id %w, %1, %ids : (!w, !slots, !ids) -> !slots
  return %2 : !slots
}

// CHECK-LABEL: @chosen_ids_are_valid
// CHECK-NOT: moe.get_rows
func.func @chosen_ids_are_valid(%x: !slots, %keys: tensor<?x4xf32>, %f: !factor) -> !slots {
  %w = moe.weight "w" : !w
  %order = moe.argsort desc %keys : tensor<?x4xf32> -> tensor<?x4xi32>
  %ids = moe.view %order offset 0 strides [16, 4] : tensor<?x4xi32> -> !ids
  %0 = moe.mul_mat_id %w, %x, %ids : (!w, !slots, !ids) -> !slots
  %1 = moe.mul %0, %f : (!slots, !factor) -> !slots
  return %1 : !slots
}

// CHECK-LABEL: @factors_of_a_combine
// CHECK: %[[MASKED:.*]] = moe.get_rows {{.*}} -> tensor<?x2x1x1xf32>
// CHECK-NEXT: %[[FACTOR:.*]] = moe.reshape %[[MASKED]]
// CHECK-NEXT: moe.combine %{{.*}} times(%[[FACTOR]])
func.func @factors_of_a_combine(%x: !slots, %ids: !ids, %f: tensor<?x2xf32>) -> tensor<?x8xf32> {
  %w = moe.weight "w" : !w
  %0 = moe.mul_mat_id %w, %x, %ids : (!w, !slots, !ids) -> !slots
  %1 = moe.combine %0 times(%f) : (!slots, tensor<?x2xf32>) -> tensor<?x8xf32>
  return %1 : tensor<?x8xf32>
}
