// RUN: moe-opt %s --moe-fuse --verify-diagnostics | FileCheck %s
// RUN: grep -v 'expected-' %s > %t.mlir
// RUN: moe-opt %t.mlir --moe-fuse=remarks=false 2>&1 | FileCheck %s --implicit-check-not=remark:
// RUN: moe-opt %t.mlir --moe-fuse=combine=false -o %t 2>&1 | FileCheck %s --check-prefix=OFF
// RUN: moe-opt %t.mlir --moe-fuse-shared | FileCheck %s --check-prefix=MARK

// CHECK-NOT: moe.unfused

!slots = tensor<?x2x4xf32>
!row = tensor<?x4xf32>

// OFF: not fused: {{.*}} (left: 1 moe.add, 1 moe.rms_norm, 2 moe.tanh; switched off: combine)
func.func @ops_that_feed_each_other_share_a_remark(%slots: !slots) -> !row {
  %0 = moe.view %slots offset 0 strides [32, 4] : !slots -> !row
  %1 = moe.view %slots offset 16 strides [32, 4] : !slots -> !row
  %sum = moe.add %0, %1 : !row
  // expected-remark @below {{not fused: no fused op computes this op (left: 1 moe.rms_norm, 2 moe.tanh)}}
  %2 = moe.rms_norm %sum epsilon 1.0e-6 : !row
  %3 = moe.tanh %2 : !row
  %4 = moe.tanh %3 : !row
  return %4 : !row
}

func.func @others_have_their_own(%x: !row) -> (!row, !row, tensor<?x1xf32>) {
  // expected-remark @below {{this op is not in a router, in a sum of slots or right after a grouped matmul}}
  %0 = moe.silu %x : !row
  // expected-remark @below {{this op fuses only in a router}}
  %1 = moe.soft_max %x : !row
  %gate = moe.weight "gate" : tensor<4xf32>
  // MARK: moe.mul_mat {{.*}} {moe.unfused = "a product with one row
  // expected-remark @below {{a product with one row}}
  %2 = moe.mul_mat %gate, %x : (tensor<4xf32>, !row) -> tensor<?x1xf32>
  return %0, %1, %2 : !row, !row, tensor<?x1xf32>
}

func.func @a_view_computes_nothing(%slots: !slots) -> !row {
  %0 = moe.view %slots offset 16 strides [32, 4] : !slots -> !row
  return %0 : !row
}
