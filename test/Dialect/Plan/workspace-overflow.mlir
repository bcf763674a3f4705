// RUN: moe-opt %s --plan-workspace --verify-diagnostics

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

// Each buffer has 2^62 bytes, which fits, and their sum does not.
// expected-error @below {{the workspace overflows 64 bits at 1024 tokens}}
plan.program @layer {
  plan.variant 1 to 1024 {
    %a = plan.buffer "a" size <4503599627370496T + 0>
    %b = plan.buffer "b" size <4503599627370496T + 0>
    plan.launch @kernels::@k grid #one (scratch %a, scratch %b)
  }
}
