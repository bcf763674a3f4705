// RUN: moe-opt %s --plan-workspace --plan-verify=alignment=256 | FileCheck %s

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

// A launch's input and output are apart; the third buffer reuses the first.
// CHECK-LABEL: @chain workspace <1536T + 0>
// CHECK: "a" size <1024T + 0> offset <0T + 0>
// CHECK: "b" size <512T + 0> offset <1024T + 0>
// CHECK: "c" size <1024T + 0> offset <0T + 0>
// CHECK-NOT: "unused"
plan.program @chain {
  %x = plan.input "x" : tensor<?xf32>
  %y = plan.output "y" : tensor<?xf32>
  plan.variant 1 to 100 {
    %a = plan.buffer "a" size <1024T + 0>
    %b = plan.buffer "b" size <512T + 0>
    %c = plan.buffer "c" size <1024T + 0>
    %unused = plan.buffer "unused" size <4096T + 0>
    plan.launch @kernels::@k grid #one (read %x, write %a)
    plan.launch @kernels::@k grid #one (read %a, write %b)
    plan.launch @kernels::@k grid #one (read %b, write %c)
    plan.launch @kernels::@k grid #one (read %c, write %y)
  }
}

// CHECK-LABEL: @kept workspace <2560T + 0>
// CHECK: "a" size <1024T + 0> offset <0T + 0>
// CHECK: "c" size <1024T + 0> offset <1024T + 0>
// CHECK: keeping(%a)
plan.program @kept {
  %x = plan.input "x" : tensor<?xf32>
  %y = plan.output "y" : tensor<?xf32>
  plan.variant 1 to 100 {
    %a = plan.buffer "a" size <1024T + 0>
    %b = plan.buffer "b" size <512T + 0>
    %c = plan.buffer "c" size <1024T + 0>
    plan.launch @kernels::@k grid #one (read %x, write %a)
    plan.launch @kernels::@k grid #one (read %a, write %b)
    plan.launch @kernels::@k grid #one (read %b, write %c) keeping(%a)
    plan.launch @kernels::@k grid #one (read %c, write %y)
  }
}

// Both terms of an offset are aligned, so that it is for every T.
// CHECK-LABEL: @odd workspace <260T + 256>
// CHECK: "b" size <4T + 0> offset <256T + 256>
plan.program @odd {
  %x = plan.input "x" : tensor<?xf32>
  %y = plan.output "y" : tensor<?xf32>
  plan.variant 1 to 100 {
    %a = plan.buffer "a" size <252T + 4>
    %b = plan.buffer "b" size <4T + 0>
    plan.launch @kernels::@k grid #one (write %a, write %b)
    plan.launch @kernels::@k grid #one (read %b, write %y)
  }
}

// The ends of "table" and "rows" cross at 16 tokens, and "top" is above both.
// CHECK-LABEL: @crossing workspace
// CHECK: "table" size <0T + 16384> offset <0T + 0>
// CHECK: "rows" size <1024T + 0> offset <0T + 0>
// CHECK: "top" size <16T + 0> offset <768T + 25600>
plan.program @crossing {
  %x = plan.input "x" : tensor<?xf32>
  %y = plan.output "y" : tensor<?xf32>
  plan.variant 1 to 100 {
    %table = plan.buffer "table" size <0T + 16384>
    %rows = plan.buffer "rows" size <1024T + 0>
    %top = plan.buffer "top" size <16T + 0>
    plan.launch @kernels::@k grid #one (scratch %table, write %top)
    plan.launch @kernels::@k grid #one (read %top, write %rows)
    plan.launch @kernels::@k grid #one (read %rows, write %y)
  }
}

// The bound is exact at 100 tokens, and covers the 40960 bytes that 10 need.
// CHECK-LABEL: @variants workspace <682T + 34200>
plan.program @variants {
  %x = plan.input "x" : tensor<?xf32>
  %y = plan.output "y" : tensor<?xf32>
  plan.variant 1 to 10 {
    %a = plan.buffer "a" size <4096T + 0>
    plan.launch @kernels::@k grid #one (scratch %a, write %y)
  }
  plan.variant 11 to 100 {
    %a = plan.buffer "a" size <1024T + 0>
    plan.launch @kernels::@k grid #one (scratch %a, write %y)
  }
}
