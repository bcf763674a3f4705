// RUN: moe-opt %s --plan-verify --split-input-file --verify-diagnostics | FileCheck %s

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

// The directory and the history hold what earlier runs have left.
// CHECK: %up = plan.weight "up" "q8_0" [4, 32, 64] offloaded
// CHECK: %directory, %history, %slots, %forecast, %mailbox = plan.cache experts 4 uses <2T + 0> slot_bytes 2304 entry_bytes 8 history_bytes 56 forecast_bytes 0 mailbox_bytes 0
plan.program @valid workspace <0T + 0> {
  %y = plan.output "y" : tensor<?xf32>
  %up = plan.weight "up" "q8_0" [4, 32, 64] offloaded
  %d, %h, %s, %f, %m = plan.cache experts 4 uses <2T + 0> slot_bytes 2304 entry_bytes 8 history_bytes 56 forecast_bytes 0 mailbox_bytes 0
  plan.variant 1 to 8 {
    plan.launch @kernels::@k grid #one (read %h, read %d)
    plan.launch @kernels::@k grid #one (read %up, write %s)
    plan.launch @kernels::@k grid #one (read %s, write %y)
  }
}

// -----

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

plan.program @unfetched workspace <0T + 0> {
  %y = plan.output "y" : tensor<?xf32>
  %d, %h, %s, %f, %m = plan.cache experts 4 uses <2T + 0> slot_bytes 2304 entry_bytes 8 history_bytes 56 forecast_bytes 0 mailbox_bytes 0
  plan.variant 1 to 8 {
    // expected-error @below {{reads 'slots', which no earlier launch has written}}
    plan.launch @kernels::@k grid #one (read %s, write %y)
  }
}

// -----

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

plan.program @borrowed workspace <0T + 0> {
  %y = plan.output "y" : tensor<?xf32>
  %d, %h, %s, %f, %m = plan.cache experts 4 uses <2T + 0> slot_bytes 2304 entry_bytes 8 history_bytes 56 forecast_bytes 0 mailbox_bytes 0
  plan.variant 1 to 8 {
    // expected-error @below {{uses 'slots' as scratch, but later runs need it}}
    plan.launch @kernels::@k grid #one (scratch %s, write %y)
  }
}

// -----

// expected-error @below {{has more than one plan.cache}}
plan.program @two {
  %a:5 = plan.cache experts 4 uses <2T + 0> slot_bytes 256 entry_bytes 8 history_bytes 56 forecast_bytes 0 mailbox_bytes 0
  %b:5 = plan.cache experts 4 uses <2T + 0> slot_bytes 256 entry_bytes 8 history_bytes 56 forecast_bytes 0 mailbox_bytes 0
  plan.variant 1 to 8 {}
}

// -----

plan.program @empty {
  // expected-error @below {{has the count 0, which is out of range}}
  %a:5 = plan.cache experts 0 uses <2T + 0> slot_bytes 256 entry_bytes 8 history_bytes 56 forecast_bytes 0 mailbox_bytes 0
  plan.variant 1 to 8 {}
}
