// RUN: moe-opt %s --moe-set-target=target=sm_80 --merge-launches | FileCheck %s

// CHECK: module @kernels
module @kernels {
  // A kernel that a longer variant still launches stays.
  // CHECK: func.func @moe_narrow(
  func.func @moe_narrow(%in: !kern.ptr, %out: !kern.ptr, %tokens: i32)
      attributes {kern.threads = 32 : i32, kern.shared_bytes = 64 : i32} {
    kern.await_predecessor
    return
  }
  // CHECK-NOT: func.func @moe_wide(
  func.func @moe_wide(%in: !kern.ptr, %out: !kern.ptr, %tokens: i32)
      attributes {kern.threads = 128 : i32} {
    kern.await_predecessor
    %block = kern.block_id
    kern.store %block to %out align 4 : i32, !kern.ptr
    return
  }
  // CHECK: func.func @moe_narrow_and_wide(%{{.*}}, %{{.*}}, %[[OUT:.*]]: !kern.ptr, %{{.*}}: i32)
  // CHECK-SAME: kern.shared_bytes = 64 : i32, kern.threads = 128 : i32
  // CHECK: scf.if
  // CHECK: kern.await_predecessor
  // CHECK: scf.if
  // CHECK-NEXT: %[[BLOCK:.*]] = kern.block_id
  // CHECK-NEXT: %[[FIRST:.*]] = arith.constant 3
  // CHECK-NEXT: %[[OWN:.*]] = arith.subi %[[BLOCK]], %[[FIRST]]
  // CHECK: kern.await_predecessor
  // CHECK: kern.store %[[OWN]] to %[[OUT]]
}

plan.program @layer {
  %x = plan.input "x" : tensor<?x4xf32>
  %y = plan.output "y" : tensor<?x4xf32>
  %z = plan.output "z" : tensor<?x4xf32>
  // The third launch joins the first. The second needs the first's result.
  // CHECK: plan.variant 1 to 1
  // CHECK: @moe_narrow_and_wide grid <0T ceildiv 1 * 1 + 8> (read %x, write %between, write %z)
  // CHECK-NEXT: @moe_narrow grid {{.*}} (read %between, write %y)
  // CHECK-NEXT: }
  plan.variant 1 to 1 {
    %between = plan.buffer "between" size <16T + 0>
    plan.launch @kernels::@moe_narrow grid <3T ceildiv 1 * 1 + 0> (read %x, write %between)
    plan.launch @kernels::@moe_narrow grid <3T ceildiv 1 * 1 + 0> (read %between, write %y)
    plan.launch @kernels::@moe_wide grid <5T ceildiv 1 * 1 + 0> (read %x, write %z)
  }
  // CHECK: plan.variant 2 to 8
  // CHECK-COUNT-2: @moe_narrow grid
  plan.variant 2 to 8 {
    plan.launch @kernels::@moe_narrow grid <3T ceildiv 1 * 1 + 0> (read %x, write %y)
    plan.launch @kernels::@moe_narrow grid <3T ceildiv 1 * 1 + 0> (read %x, write %z)
  }
}
