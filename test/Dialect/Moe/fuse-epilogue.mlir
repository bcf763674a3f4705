// RUN: moe-opt %s --moe-fuse-matmul --moe-fuse-shared --moe-fuse-epilogue --moe-report-unfused --verify-diagnostics | FileCheck %s

!x = tensor<?x1x8xf32>
!ids = tensor<?x2xi32>
!w = tensor<4x6x8xf16>
!slots = tensor<?x2x6xf32>
!half = tensor<?x2x3xf32>
!factor = tensor<?x2x1xf32>

// CHECK-LABEL: @merged_with_expert_scale
// CHECK: moe.grouped_matmul %arg0, [%0, %0] rows [0, 3] by %1 with(expert %arg2) :
// CHECK-NEXT: ^bb0(%[[GATE:.*]]: f32, %[[UP:.*]]: f32, %[[SCALE:.*]]: f32):
// CHECK-DAG: %[[G:.*]] = moe.mul %[[GATE]], %[[SCALE]]
// CHECK-DAG: %[[U:.*]] = moe.mul %[[UP]], %[[SCALE]]
// CHECK-NEXT: moe.glu geglu %[[G]], %[[U]]
func.func @merged_with_expert_scale(%x: !x, %ids: !ids, %scales: tensor<4x1xf32>) -> !half {
  %w = moe.weight "gate_up" : !w
  %both = moe.mul_mat_id %w, %x, %ids : (!w, !x, !ids) -> !slots
  %table = moe.repeat %scales : tensor<4x1xf32> -> tensor<?x4x1xf32>
  %scale = moe.get_rows %table, %ids : (tensor<?x4x1xf32>, !ids) -> !factor
  %scaled = moe.mul %both, %scale : (!slots, !factor) -> !slots
  %gate = moe.view %scaled offset 0 strides [48, 24, 4] : !slots -> !half
  %up = moe.view %scaled offset 12 strides [48, 24, 4] : !slots -> !half
  %h = moe.glu geglu %gate, %up : !half
  return %h : !half
}

// CHECK-LABEL: @weighted_before_with_bias
// CHECK: moe.grouped_matmul %arg0, [%0] rows [0] by %1 with(slot %arg2, expert_column %arg3) :
// CHECK-NEXT: ^bb0
// CHECK-NEXT: moe.mul
// CHECK-NEXT: moe.add
// CHECK-NEXT: moe.relu
// CHECK-NEXT: moe.sqr
func.func @weighted_before_with_bias(%x: !x, %ids: !ids, %weights: !factor, %bias: tensor<4x6xf32>) -> !slots {
  %w = moe.weight "up" : !w
  %rows = moe.mul %x, %weights : (!x, !factor) -> tensor<?x2x8xf32>
  %0 = moe.mul_mat_id %w, %rows, %ids : (!w, tensor<?x2x8xf32>, !ids) -> !slots
  %1 = moe.add_id %0, %bias, %ids : (!slots, tensor<4x6xf32>, !ids) -> !slots
  %2 = moe.relu %1 : !slots
  %3 = moe.sqr %2 : !slots
  return %3 : !slots
}

// CHECK-LABEL: @shared_gate
// CHECK: moe.grouped_matmul %arg0, [%0] rows [0] with(token %arg1) :
// CHECK-NEXT: ^bb0
// CHECK-NEXT: moe.sigmoid
// CHECK-NEXT: moe.mul
func.func @shared_gate(%h: tensor<?x8xf32>, %logit: tensor<?x1xf32>) -> tensor<?x6xf32> {
  %w = moe.weight "down" : tensor<6x8xf16>
  %gate = moe.sigmoid %logit : tensor<?x1xf32>
  %0 = moe.mul_mat %w, %h : (tensor<6x8xf16>, tensor<?x8xf32>) -> tensor<?x6xf32>
  %1 = moe.mul %0, %gate : (tensor<?x6xf32>, tensor<?x1xf32>) -> tensor<?x6xf32>
  return %1 : tensor<?x6xf32>
}

// CHECK-LABEL: @intermediate_is_an_output
// CHECK: moe.relu %{{.*}} : f32
// CHECK: moe.sqr %{{.*}} : tensor
func.func @intermediate_is_an_output(%x: !x, %ids: !ids) -> (!slots, !slots) {
  %w = moe.weight "up" : !w
  %0 = moe.mul_mat_id %w, %x, %ids : (!w, !x, !ids) -> !slots
  %1 = moe.relu %0 : !slots
  // expected-remark @below {{a value between the matmul and this op has a user outside the epilogue}}
  %2 = moe.sqr %1 : !slots
  return %1, %2 : !slots, !slots
}

// CHECK-LABEL: @invalid_id_would_not_give_zero
// CHECK: moe.sigmoid %{{.*}} : tensor
func.func @invalid_id_would_not_give_zero(%x: !x, %ids: !ids) -> !slots {
  %w = moe.weight "up" : !w
  %0 = moe.mul_mat_id %w, %x, %ids : (!w, !x, !ids) -> !slots
  // expected-remark @below {{an id may be invalid, and this op would not keep its row zero}}
  %1 = moe.sigmoid %0 : !slots
  return %1 : !slots
}

// CHECK-LABEL: @routed_ids_are_valid
// CHECK: moe.sigmoid %{{.*}} : f32
func.func @routed_ids_are_valid(%x: !x, %logits: tensor<?x4xf32>) -> !slots {
  %w = moe.weight "up" : !w
  %ids, %weights = moe.route softmax top 2 %logits : (tensor<?x4xf32>) -> (!ids, tensor<?x2xf32>)
  %0 = moe.mul_mat_id %w, %x, %ids : (!w, !x, !ids) -> !slots
  %1 = moe.sigmoid %0 : !slots
  return %1 : !slots
}

// CHECK-LABEL: @other_ids
// CHECK: moe.glu swiglu {{.*}} : tensor
// CHECK: moe.add_id
func.func @other_ids(%x: !x, %a: !ids, %b: !ids, %bias: tensor<4x6xf32>) -> (!slots, !slots) {
  %w = moe.weight "up" : !w
  %0 = moe.mul_mat_id %w, %x, %a : (!w, !x, !ids) -> !slots
  %1 = moe.mul_mat_id %w, %x, %b : (!w, !x, !ids) -> !slots
  // expected-remark @below {{the operands come from matmuls of different rows}}
  %2 = moe.glu swiglu %0, %1 : !slots
  // expected-remark @below {{the bias and the matmul differ in their ids or experts}}
  %3 = moe.add_id %0, %bias, %b : (!slots, tensor<4x6xf32>, !ids) -> !slots
  return %2, %3 : !slots, !slots
}

// CHECK-LABEL: @interleaved_gate_and_up
// CHECK: moe.glu swiglu {{.*}} : tensor
func.func @interleaved_gate_and_up(%x: !x, %ids: !ids) -> !half {
  %w = moe.weight "gate_up" : !w
  %both = moe.mul_mat_id %w, %x, %ids : (!w, !x, !ids) -> !slots
  // expected-remark @below {{an epilogue follows only a view of adjacent columns}}
  %gate = moe.view %both offset 0 strides [48, 24, 8] : !slots -> !half
  %up = moe.view %both offset 4 strides [48, 24, 8] : !slots -> !half
  %h = moe.glu swiglu %gate, %up : !half
  return %h : !half
}

// One column of the product is both a factor of whole rows and a term.
// CHECK-LABEL: @column_is_broadcast
// CHECK: moe.mul {{.*}} : (tensor<?x2x6xf32>, tensor<?x2x1xf32>)
func.func @column_is_broadcast(%x: !x, %ids: !ids) -> !factor {
  %w = moe.weight "up" : !w
  %0 = moe.mul_mat_id %w, %x, %ids : (!w, !x, !ids) -> !slots
  // expected-remark @below {{a value between the matmul and this op has a user outside the epilogue}}
  %column = moe.view %0 offset 12 strides [48, 24, 4] : !slots -> !factor
  %scaled = moe.mul %0, %column : (!slots, !factor) -> !slots
  %other = moe.view %scaled offset 8 strides [48, 24, 4] : !slots -> !factor
  %1 = moe.add %other, %column : !factor
  return %1 : !factor
}
