// RUN: moe-opt %s --moe-fuse-matmul --moe-fuse-shared --moe-report-unfused --verify-diagnostics | FileCheck %s

!x = tensor<?x1x8xf32>
!ids = tensor<?x2xi32>
!w = tensor<4x8x8xf32>
!slots = tensor<?x2x8xf32>
!row = tensor<?x8xf32>

// CHECK-LABEL: @one_sort_for_each_ids
// CHECK: %[[A:.*]] = moe.sort %arg1 experts 4
// CHECK: moe.grouped_matmul %arg0, [%0] rows [0] by %[[A]] :
// CHECK-NOT: moe.sort
// CHECK: moe.grouped_matmul {{.*}} by %[[A]] :
// CHECK: %[[B:.*]] = moe.sort %arg2 experts 4
// CHECK: moe.grouped_matmul {{.*}} by %[[B]] :
func.func @one_sort_for_each_ids(%x: !x, %a: !ids, %b: !ids) -> !slots {
  %w = moe.weight "w" : !w
  %0 = moe.mul_mat_id %w, %x, %a : (!w, !x, !ids) -> !slots
  %1 = moe.mul_mat_id %w, %0, %a : (!w, !slots, !ids) -> !slots
  %2 = moe.mul_mat_id %w, %1, %b : (!w, !slots, !ids) -> !slots
  return %2 : !slots
}

// CHECK-LABEL: @matrices_are_an_argument
// CHECK: moe.grouped_matmul %arg2, [%arg0]
// CHECK: moe.grouped_matmul %{{.*}}, [%arg1]
!quantised = tensor<4x8x32x!moe.quant<q8_0>>
func.func @matrices_are_an_argument(%up: !quantised, %down: !w, %x: tensor<?x1x32xf32>, %ids: !ids) -> !slots {
  %0 = moe.mul_mat_id %up, %x, %ids : (!quantised, tensor<?x1x32xf32>, !ids) -> !slots
  %1 = moe.mul_mat_id %down, %0, %ids : (!w, !slots, !ids) -> !slots
  return %1 : !slots
}

// Only the first product may round its input.
// CHECK-LABEL: @routers_and_gates_stay_in_f32
// CHECK: %[[H:.*]] = moe.grouped_matmul %arg0, [%0] rows [0] :
// CHECK-COUNT-2: moe.mul_mat %{{.}}, %[[H]]
func.func @routers_and_gates_stay_in_f32(%x: !row) -> (tensor<?x8xi32>, tensor<?x1xf32>) {
  %w = moe.weight "w" : tensor<8x8xf32>
  %gate = moe.weight "gate" : tensor<8xf32>
  %h = moe.mul_mat %w, %x : (tensor<8x8xf32>, !row) -> !row
  // expected-remark @below {{a router's product stays in f32}}
  %logits = moe.mul_mat %w, %h : (tensor<8x8xf32>, !row) -> !row
  %keys = moe.tanh %logits : !row
  %order = moe.argsort desc %keys : !row -> tensor<?x8xi32>
  // expected-remark @below {{a product with one row}}
  %g = moe.mul_mat %gate, %h : (tensor<8xf32>, !row) -> tensor<?x1xf32>
  return %order, %g : tensor<?x8xi32>, tensor<?x1xf32>
}
