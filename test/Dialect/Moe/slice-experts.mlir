// RUN: moe-opt %s --split-input-file --verify-diagnostics --moe-slice-experts="begin=0 end=2" | FileCheck %s --check-prefix=FIRST
// RUN: moe-opt %s --split-input-file --verify-diagnostics --moe-slice-experts="begin=2 end=4" | FileCheck %s --check-prefix=LAST
// RUN: not moe-opt %s --split-input-file --moe-slice-experts="begin=2 end=5" 2>&1 | FileCheck %s --check-prefix=RANGE

!row = tensor<?x8xf32>
!slots = tensor<?x2x8xf32>

// FIRST: moe.sort %arg1 experts 2 :
// FIRST-NEXT: moe.weight "w" slice 0 of 4 : tensor<2x8x8xf16>
// FIRST: moe.combine %{{.*}} plus(%arg2) :
// FIRST: moe.add

// LAST: moe.sort %arg1 experts 2 from 2 :
// LAST-NEXT: moe.weight "w" slice 2 of 4 : tensor<2x8x8xf16>
// LAST-NEXT: moe.weight "scale" slice 2 of 4 : tensor<2xf32>
// LAST: %[[SUM:.*]] = moe.combine %{{[0-9]+}} :
// LAST-NEXT: %[[Y:.*]] = moe.scale %[[SUM]]
// LAST-NEXT: return %[[Y]]

// RANGE: error: cannot keep experts 2:5; give LO:HI with 0 <= LO < HI <= 4
func.func @linear(%x: !slots, %ids: tensor<?x2xi32>, %shared: !row) -> !row {
  %w = moe.weight "w" : tensor<4x8x8xf16>
  %scale = moe.weight "scale" : tensor<4xf32>
  %groups = moe.sort %ids experts 4 : tensor<?x2xi32>
  %h = moe.grouped_matmul %x, [%w] rows [0] by %groups with(expert %scale)
      : (!slots, tensor<4x8x8xf16>, !moe.groups, tensor<4xf32>) -> !slots {
  ^bb0(%sum: f32, %s: f32):
    %0 = moe.mul %sum, %s : f32
    moe.yield %0
  }
  %normed = moe.rms_norm %h epsilon 1.0e-6 : !slots
  %sum = moe.combine %normed plus(%shared) : (!slots, !row) -> !row
  %half = moe.scale %sum by 0.5 : !row
  %y = moe.add %shared, %half : !row
  return %y : !row
}

// -----

func.func @norm_of_the_sum(%x: tensor<?x2x8xf32>, %ids: tensor<?x2xi32>) -> tensor<?x8xf32> {
  %w = moe.weight "w" : tensor<4x8x8xf16>
  %groups = moe.sort %ids experts 4 : tensor<?x2xi32>
  %h = moe.grouped_matmul %x, [%w] rows [0] by %groups
      : (tensor<?x2x8xf32>, tensor<4x8x8xf16>, !moe.groups) -> tensor<?x2x8xf32> {
  ^bb0(%sum: f32):
    moe.yield %sum
  }
  %sum = moe.combine %h : (tensor<?x2x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{is not linear in their sum, so the slices would not add up to the whole}}
  %y = moe.rms_norm %sum epsilon 1.0e-6 : tensor<?x8xf32>
  return %y : tensor<?x8xf32>
}

// -----

// expected-error @below {{fuse them first}}
func.func @unfused() {
  return
}
