// RUN: moe-opt %s --plan-verify --split-input-file --verify-diagnostics | FileCheck %s

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
module @host {}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

// CHECK: plan.launch on link @kernels::@k grid
// CHECK: plan.launch on host @host (write %mailbox)
plan.program @valid workspace <0T + 0> {
  %y = plan.output "y" : tensor<?xf32>
  %up = plan.weight "up" "q8_0" [4, 32, 64] offloaded
  %d, %h, %s, %f, %m = plan.cache experts 4 uses <2T + 0> slot_bytes 2304 entry_bytes 8 history_bytes 56 forecast_bytes 256 mailbox_bytes 256
  plan.variant 1 to 8 {
    plan.launch on link @kernels::@k grid #one (read %up, write %s)
    plan.launch @kernels::@k grid #one (read %s, write %m)
    plan.launch on host @host (write %m)
    plan.launch @kernels::@k grid #one (read %m, write %y)
  }
}

// -----

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
module @host {}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

plan.program @early_output workspace <0T + 0> {
  %y = plan.output "y" : tensor<?xf32>
  %up = plan.weight "up" "q8_0" [4, 32, 64] offloaded
  %d, %h, %s, %f, %m = plan.cache experts 4 uses <2T + 0> slot_bytes 2304 entry_bytes 8 history_bytes 56 forecast_bytes 256 mailbox_bytes 256
  plan.variant 1 to 8 {
    // expected-error @below {{is on the link, which may start before the run, so it cannot use 'y'}}
    plan.launch on link @kernels::@k grid #one (read %up, write %y)
  }
}

// -----

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
module @host {}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

plan.program @overtaking workspace <0T + 0> {
  %y = plan.output "y" : tensor<?xf32>
  %up = plan.weight "up" "q8_0" [4, 32, 64] offloaded
  %d, %h, %s, %f, %m = plan.cache experts 4 uses <2T + 0> slot_bytes 2304 entry_bytes 8 history_bytes 56 forecast_bytes 256 mailbox_bytes 256
  plan.variant 1 to 8 {
    plan.launch @kernels::@k grid #one (read %d, write %y)
    // expected-error @below {{is on the link, so it must precede the target's use of the cache}}
    plan.launch on link @kernels::@k grid #one (read %up, write %s)
    plan.launch @kernels::@k grid #one (read %s, write %y)
  }
}

// -----

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
module @host {}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

plan.program @unawaited workspace <0T + 0> {
  %y = plan.output "y" : tensor<?xf32>
  %up = plan.weight "up" "q8_0" [4, 32, 64] offloaded
  %d, %h, %s, %f, %m = plan.cache experts 4 uses <2T + 0> slot_bytes 2304 entry_bytes 8 history_bytes 56 forecast_bytes 256 mailbox_bytes 256
  plan.variant 1 to 8 {
    // expected-error @below {{is on the link, and no launch waits for it}}
    plan.launch on link @kernels::@k grid #one (read %up, write %s)
    plan.launch @kernels::@k grid #one (read %up, write %y)
  }
}

// -----

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
module @host {}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

plan.program @unanswered workspace <0T + 0> {
  %y = plan.output "y" : tensor<?xf32>
  %up = plan.weight "up" "q8_0" [4, 32, 64] offloaded
  %d, %h, %s, %f, %m = plan.cache experts 4 uses <2T + 0> slot_bytes 2304 entry_bytes 8 history_bytes 56 forecast_bytes 256 mailbox_bytes 256
  plan.variant 1 to 8 {
    // expected-error @below {{fills the mailbox, but no launch on the host follows}}
    plan.launch @kernels::@k grid #one (read %up, write %m)
    plan.launch @kernels::@k grid #one (read %m, write %y)
  }
}

// -----

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
module @host {}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

plan.program @unasked workspace <0T + 0> {
  %y = plan.output "y" : tensor<?xf32>
  %up = plan.weight "up" "q8_0" [4, 32, 64] offloaded
  %d, %h, %s, %f, %m = plan.cache experts 4 uses <2T + 0> slot_bytes 2304 entry_bytes 8 history_bytes 56 forecast_bytes 256 mailbox_bytes 256
  plan.variant 1 to 8 {
    // expected-error @below {{is on the host, but no launch has filled the mailbox}}
    plan.launch on host @host (write %m)
    plan.launch @kernels::@k grid #one (read %m, write %y)
  }
}

// -----

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
module @host {}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

plan.program @out_of_reach workspace <0T + 0> {
  %y = plan.output "y" : tensor<?xf32>
  %up = plan.weight "up" "q8_0" [4, 32, 64] offloaded
  %d, %h, %s, %f, %m = plan.cache experts 4 uses <2T + 0> slot_bytes 2304 entry_bytes 8 history_bytes 56 forecast_bytes 256 mailbox_bytes 256
  plan.variant 1 to 8 {
    plan.launch @kernels::@k grid #one (read %up, write %m)
    // expected-error @below {{is on the host, so it takes only the mailbox}}
    plan.launch on host @host (write %m, write %y)
  }
}
