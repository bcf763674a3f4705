// RUN: moe-opt %s --moe-to-plan=max-tokens=64 --split-input-file | FileCheck %s --implicit-check-not=llvm.

// Layers that differ only in names share a program, and equal kernels merge.
// CHECK:     plan.program @program0
// CHECK:     plan.layer 4 runs @program0 with ["a", "b"]
// CHECK-NEXT: plan.layer 5 runs @program0 with ["c", "d"]
// CHECK-NEXT: plan.program @program1
// CHECK:     plan.layer 6 runs @program1 with ["e"]
// CHECK:     module @kernels
// CHECK:     func.func @moe_mul(
// CHECK-NOT: func.func @moe_mul_1
!rows = tensor<?x8xf32>
!row = tensor<8xf32>
func.func @first(%x: !rows) -> !rows attributes {moe.layer = 4} {
  %a = moe.weight "a" : !row
  %b = moe.weight "b" : !row
  %0 = moe.mul %x, %a : (!rows, !row) -> !rows
  %1 = moe.mul %0, %b : (!rows, !row) -> !rows
  return %1 : !rows
}
func.func @renamed(%x: !rows) -> !rows attributes {moe.layer = 5} {
  %a = moe.weight "c" : !row
  %b = moe.weight "d" : !row
  %0 = moe.mul %x, %a : (!rows, !row) -> !rows
  %1 = moe.mul %0, %b : (!rows, !row) -> !rows
  return %1 : !rows
}
func.func @one_tensor_twice(%x: !rows) -> !rows attributes {moe.layer = 6} {
  %a = moe.weight "e" : !row
  %b = moe.weight "e" : !row
  %0 = moe.mul %x, %a : (!rows, !row) -> !rows
  %1 = moe.mul %0, %b : (!rows, !row) -> !rows
  return %1 : !rows
}

// -----

// Views and reshapes cost no launch, dead ops none either, and the last op
// writes the port itself.
// CHECK-LABEL: plan.output "result0" : tensor<?x2x4xf32>
// CHECK-NEXT: plan.variant 1 to 64
// CHECK-NEXT:   %exp = plan.buffer "exp" size <64T + 0>
// CHECK-NEXT:   @moe_exp {{.*}} (read %arg0, write %exp)
// CHECK-NEXT:   @moe_abs {{.*}} (read %exp, write %result0)
// CHECK-NEXT: }
func.func @views(%x: tensor<?x2x8xf32>) -> tensor<?x2x4xf32> {
  %dead = moe.tanh %x : tensor<?x2x8xf32>
  %0 = moe.exp %x : tensor<?x2x8xf32>
  %1 = moe.view %0 offset 32 strides [64, 4] : tensor<?x2x8xf32> -> tensor<?x8xf32>
  %2 = moe.reshape %1 : tensor<?x8xf32> -> tensor<?x1x8xf32>
  %3 = moe.abs %2 : tensor<?x1x8xf32>
  %4 = moe.reshape %3 : tensor<?x1x8xf32> -> tensor<?x2x4xf32>
  return %4 : tensor<?x2x4xf32>
}

// -----

// The router's input lives until its last launch, which does not read it.
// CHECK-LABEL: plan.weight "router"
// CHECK: @moe_mul_mat {{.*}} (read %exp, read %router, write %logits)
// CHECK: @moe_route {{.*}} (read %logits, write %result0, {{.*}}) keeping(%exp)
func.func @keeps_inputs(%x: tensor<?x8xf32>) -> tensor<?x2xi32> {
  %w = moe.weight "router" : tensor<4x8xf32>
  %0 = moe.exp %x : tensor<?x8xf32>
  %ids, %weights = moe.route softmax top 2 %0 router %w
      : (tensor<?x8xf32>, tensor<4x8xf32>) -> (tensor<?x2xi32>, tensor<?x2xf32>)
  return %ids : tensor<?x2xi32>
}

// -----

// CHECK-LABEL: plan.program @program0 attributes {mixes_tokens = "moe.view"}
func.func @half_steps(%x: tensor<?x8xf32>) -> tensor<?x4xf32> {
  %0 = moe.view %x offset 0 strides [16, 4] : tensor<?x8xf32> -> tensor<?x4xf32>
  return %0 : tensor<?x4xf32>
}

// CHECK-LABEL: plan.program @program1 attributes {mixes_tokens = "moe.get_rows"}
func.func @gathers_tokens(%x: tensor<?x8xf32>, %ids: tensor<?xi32>) -> tensor<?x8xf32> {
  %0 = moe.get_rows %x, %ids : (tensor<?x8xf32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %0 : tensor<?x8xf32>
}

// CHECK-LABEL: plan.program @program2 attributes {mixes_tokens = "moe.sort_tables"}
func.func @sorts_tokens(%ids: tensor<?x2xi32>) -> tensor<?x2xi32> {
  %groups = moe.sort %ids experts 4 : tensor<?x2xi32>
  %order, %position, %counts = moe.sort_tables %groups
      : tensor<?x2xi32>, tensor<?x2xi32>, tensor<4xi32>
  return %order : tensor<?x2xi32>
}

// CHECK-LABEL: plan.program @program3 {
func.func @looks_up(%x: tensor<4x8xf32>, %ids: tensor<?xi32>) -> tensor<?x8xf32> {
  %0 = moe.get_rows %x, %ids : (tensor<4x8xf32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %0 : tensor<?x8xf32>
}
