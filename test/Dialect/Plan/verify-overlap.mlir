// A launch may start while the one before it still runs.

// RUN: sed 's/FIRST/%%w/; s/SECOND/%%x/; s/KERNEL/loads_early/' %s | moe-opt --plan-verify
// RUN: sed 's/FIRST/%%w/; s/SECOND/%%between/; s/KERNEL/never_overlaps/' %s | moe-opt --plan-verify

// RUN: sed 's/FIRST/%%w/; s/SECOND/%%between/; s/KERNEL/loads_early/' %s | not moe-opt --plan-verify 2>&1 | FileCheck %s
// RUN: sed 's/FIRST/%%w/; s/SECOND/%%between/; s/KERNEL/waits_in_a_branch/' %s | not moe-opt --plan-verify 2>&1 | FileCheck %s
// CHECK: error: 'plan.launch' op reads 'between' before its kern.await_predecessor, while the previous launch may still write it
// CHECK: note: accessed here

// RUN: sed 's/FIRST/%%x/; s/SECOND/%%x/; s/KERNEL/loads_early/' %s | not moe-opt --plan-verify 2>&1 | FileCheck %s --check-prefix=INPUT
// INPUT: error: 'plan.launch' op reads 'x' {{.*}} while the caller may still write it

// RUN: sed 's/FIRST/%%w/; s/SECOND/%%x/; s/KERNEL/stores_early/' %s | not moe-opt --plan-verify 2>&1 | FileCheck %s --check-prefix=WRITE
// WRITE: error: 'plan.launch' op may write 'y' before its kern.await_predecessor

plan.program @layer workspace <256T + 0> {
  %x = plan.input "x" : tensor<?x4xf32>
  %y = plan.output "y" : tensor<?x4xf32>
  %w = plan.weight "w" "f32" [4]
  plan.variant 1 to 8 {
    %between = plan.buffer "between" size <16T + 0> offset <0T + 0>
    plan.launch @kernels::@loads_early grid <1T ceildiv 1 * 1 + 0> (read FIRST, write %between)
    plan.launch @kernels::@KERNEL grid <1T ceildiv 1 * 1 + 0> (read SECOND, write %y)
  }
}

module @kernels {
  func.func @loads_early(%in: !kern.ptr, %out: !kern.ptr, %tokens: i32)
      attributes {kern.threads = 32 : i32} {
    %row = kern.offset %in by %tokens : !kern.ptr, i32
    %value = kern.load %row align 4 : !kern.ptr -> f32
    kern.await_predecessor
    kern.store %value to %out align 4 : f32, !kern.ptr
    return
  }
  func.func @never_overlaps(%in: !kern.ptr, %out: !kern.ptr, %tokens: i32)
      attributes {kern.threads = 32 : i32} {
    %value = kern.load %in align 4 : !kern.ptr -> f32
    kern.store %value to %out align 4 : f32, !kern.ptr
    return
  }
  func.func @waits_in_a_branch(%in: !kern.ptr, %out: !kern.ptr, %tokens: i32)
      attributes {kern.threads = 32 : i32} {
    %block = kern.block_id
    %isLast = arith.cmpi eq, %block, %tokens : i32
    scf.if %isLast {
      kern.await_predecessor
    }
    %value = kern.load %in align 4 : !kern.ptr -> f32
    return
  }
  func.func @stores_early(%in: !kern.ptr, %out: !kern.ptr, %tokens: i32)
      attributes {kern.threads = 32 : i32} {
    kern.store %tokens to %out align 4 : i32, !kern.ptr
    kern.await_predecessor
    return
  }
}
