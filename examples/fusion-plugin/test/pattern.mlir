// RUN: moe-opt %s --load-pass-plugin=%plugin --fuse-sigmoid | FileCheck %s

// CHECK-LABEL: @sigmoid
// CHECK-NEXT: %[[Y:.*]] = moe.sigmoid %arg0
// CHECK-NEXT: return %[[Y]]
func.func @sigmoid(%x: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %half = moe.scale %x by 0.5 : tensor<?x8xf32>
  %tanh = moe.tanh %half : tensor<?x8xf32>
  %y = moe.scale %tanh by 0.5 plus 0.5 : tensor<?x8xf32>
  return %y : tensor<?x8xf32>
}

// CHECK-LABEL: @another_function
// CHECK-NOT: moe.sigmoid
// CHECK: moe.tanh
func.func @another_function(%x: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %half = moe.scale %x by 0.5 plus 1.0 : tensor<?x8xf32>
  %tanh = moe.tanh %half : tensor<?x8xf32>
  %y = moe.scale %tanh by 0.5 plus 0.5 : tensor<?x8xf32>
  return %y : tensor<?x8xf32>
}
