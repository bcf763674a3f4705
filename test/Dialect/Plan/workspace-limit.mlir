// RUN: moe-opt %s --plan-workspace=limit=103424 --plan-verify | FileCheck %s --check-prefix=WHOLE
// RUN: moe-opt %s --plan-workspace=limit=103423 --plan-verify | FileCheck %s --check-prefix=SHORT
// RUN: moe-opt %s --plan-workspace=limit=1536 --plan-verify | FileCheck %s --check-prefix=ONE
// RUN: not moe-opt %s --plan-workspace=limit=1535 2>&1 | FileCheck %s --check-prefix=SMALL
// RUN: not moe-opt %s --plan-workspace=alignment=8 2>&1 | FileCheck %s --check-prefix=ALIGN

// WHOLE: workspace <1024T + 1024> {
// WHOLE: plan.variant 11 to 100
// SHORT: workspace <1024T + 1024> attributes {chunked}
// SHORT: plan.variant 11 to 99
// ONE: plan.variant 1 to 1
// ONE-NOT: plan.variant
// SMALL: a workspace limit of 1535 bytes is too small: the minimum is 1536 bytes
// ALIGN: the alignment must be a power of two and at least 16, but is 8

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

plan.program @layer {
  %x = plan.input "x" : tensor<?xf32>
  %y = plan.output "y" : tensor<?xf32>
  plan.variant 1 to 10 {
    %a = plan.buffer "a" size <512T + 1024>
    plan.launch @kernels::@k grid #one (scratch %a, write %y)
  }
  plan.variant 11 to 100 {
    %a = plan.buffer "a" size <1024T + 1024>
    plan.launch @kernels::@k grid #one (scratch %a, write %y)
  }
}
