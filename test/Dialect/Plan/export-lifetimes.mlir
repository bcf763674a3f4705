// RUN: moe-opt %s --plan-export-lifetimes -o /dev/null | FileCheck %s

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

// "x" is done with before "y" is written, and "ids" has an edge in one variant.
// CHECK:      "edges": [
// CHECK-NEXT:   {
// CHECK-NEXT:     "keep": "ids",
// CHECK-NEXT:     "until": "y"
// CHECK-NEXT:   }
// CHECK-NEXT: ],
// CHECK-NEXT: "layer": 7
plan.program @whole {
  %x = plan.input "x" : tensor<?xf32>
  %y = plan.output "y" : tensor<?xf32>
  %ids = plan.input "ids" : tensor<?xi32>
  plan.variant 1 to 4 {
    %a = plan.buffer "a" size <4T + 0>
    plan.launch @kernels::@k grid #one (read %x, write %a)
    plan.launch @kernels::@k grid #one (read %a, write %y) keeping(%ids)
  }
  plan.variant 5 to 8 {
    %a = plan.buffer "a" size <4T + 0>
    plan.launch @kernels::@k grid #one (read %x, write %a)
    plan.launch @kernels::@k grid #one (read %a, write %y)
  }
}
plan.layer 7 runs @whole with []

// The second chunk reads "x" after the first has written "y".
// CHECK: "keep": "x",
// CHECK: "layer": 8
plan.program @in_chunks attributes {chunked} {
  %x = plan.input "x" : tensor<?xf32>
  %y = plan.output "y" : tensor<?xf32>
  plan.variant 1 to 4 {
    %a = plan.buffer "a" size <4T + 0>
    plan.launch @kernels::@k grid #one (read %x, write %a)
    plan.launch @kernels::@k grid #one (read %a, write %y)
  }
}
plan.layer 8 runs @in_chunks with []
