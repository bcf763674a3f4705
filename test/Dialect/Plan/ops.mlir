// RUN: moe-opt %s | moe-opt | FileCheck %s
// No generic pass merges buffers, or drops a launch or a keep-alive edge.
// RUN: moe-opt %s --canonicalize --cse --sccp --symbol-dce | FileCheck %s

module @kernels {
  func.func nested @copy(!llvm.ptr, !llvm.ptr, i32)
}

// CHECK-LABEL: plan.program @layer workspace <512T + 0>
plan.program @layer workspace <512T + 0> {
  // CHECK-NEXT: %x = plan.input "x" : tensor<?x64xf32>
  %x = plan.input "x" : tensor<?x64xf32>
  // CHECK-NEXT: %y = plan.output "y" : tensor<?x64xbf16>
  %y = plan.output "y" : tensor<?x64xbf16>
  // CHECK-NEXT: %up = plan.weight "up" "q8_0" [4, 32, 64] slice 4 of 8
  // CHECK-SAME: packing <@kernels::@copy grid <32T ceildiv 16 * 1 + 0>, slabs = 4, slab_bytes = 2176>
  %up = plan.weight "up" "q8_0" [4, 32, 64] slice 4 of 8 packing
      <@kernels::@copy grid <32T ceildiv 16 * 1 + 0>, slabs = 4, slab_bytes = 2176>
  // CHECK-NEXT: plan.variant 1 to 16
  plan.variant 1 to 16 {
    // CHECK-NEXT: %[[A:.*]] = plan.buffer "rows" size <256T + 0> offset <256T + 0>
    // CHECK-NEXT: %[[B:.*]] = plan.buffer "rows" size <256T + 0> offset <256T + 0>
    %a = plan.buffer "rows" size <256T + 0> offset <256T + 0>
    %b = plan.buffer "rows" size <256T + 0> offset <256T + 0>
    // CHECK-NEXT: plan.launch @kernels::@copy grid <1T ceildiv 2 * 3 + 4> (read %x, write %[[A]]){{$}}
    // CHECK-NEXT: plan.launch {{.*}} (scratch %[[B]], write %y) keeping(%x, %[[A]])
    plan.launch @kernels::@copy grid <1T ceildiv 2 * 3 + 4> (read %x, write %a)
    plan.launch @kernels::@copy grid <0T ceildiv 1 * 1 + 1> (scratch %b, write %y) keeping(%x, %a)
  }
}

// CHECK: plan.layer 3 runs @layer with ["blk.3.ffn_up_exps.weight"]
plan.layer 3 runs @layer with ["blk.3.ffn_up_exps.weight"]
