// RUN: moe-opt %s --split-input-file --verify-diagnostics --moe-set-activations=type=bf16 | FileCheck %s
// RUN: not moe-opt %s --moe-set-activations=type=f8 2>&1 | FileCheck %s --check-prefix=ERROR

!row = tensor<?x8xf32>

// CHECK: @layer(%arg0: tensor<?x8xbf16> {moe.name = "x"}, %arg1: tensor<?x8xf32>) -> (tensor<?x8xbf16> {moe.name = "y"}, tensor<?x8xf32>)
// CHECK-NEXT: %0 = moe.cast %arg0 : tensor<?x8xbf16> -> tensor<?x8xf32>
// CHECK-NEXT: %1 = moe.mul %0, %arg1
// CHECK-NEXT: %2 = moe.cast %1 : tensor<?x8xf32> -> tensor<?x8xbf16>
// CHECK-NEXT: return %2, %1
// ERROR: error: activations are f32, f16 or bf16, not 'f8'
func.func @layer(%x: !row {moe.name = "x"}, %other: !row) -> (!row {moe.name = "y"}, !row) {
  %0 = moe.mul %x, %other : !row
  return %0, %0 : !row, !row
}

// -----

// expected-error @below {{no f32 port is named x, router_input or y}}
func.func @unnamed(%x: tensor<?x8xf32>) {
  return
}
