// RUN: moe-opt %s --plan-verify --split-input-file --verify-diagnostics

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

// Valid: neighbours touch, and a dead buffer's bytes are reused.
plan.program @valid workspace <1024T + 4096> {
  %x = plan.input "x" : tensor<?xf32>
  %y = plan.output "y" : tensor<?xf32>
  plan.variant 1 to 64 {
    %a = plan.buffer "a" size <256T + 0> offset <0T + 0>
    %b = plan.buffer "b" size <768T + 4096> offset <256T + 0>
    %c = plan.buffer "c" size <256T + 0> offset <0T + 0>
    plan.launch @kernels::@k grid #one (read %x, write %a)
    plan.launch @kernels::@k grid #one (read %a, write %b)
    plan.launch @kernels::@k grid #one (read %b, write %c)
    plan.launch @kernels::@k grid #one (read %c, write %y)
  }
}

// -----

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

// A launch's output lies on its input.
plan.program @in_place workspace <1024T + 4096> {
  %x = plan.input "x" : tensor<?xf32>
  %y = plan.output "y" : tensor<?xf32>
  plan.variant 1 to 64 {
    %a = plan.buffer "a" size <256T + 0> offset <0T + 0>
    %b = plan.buffer "b" size <256T + 0> offset <0T + 0>
    plan.launch @kernels::@k grid #one (read %x, write %a)
    // expected-error @below {{needs 'a', but 'b' overwrites it}}
    // expected-note @below {{written here}}
    plan.launch @kernels::@k grid #one (read %a, write %b)
  }
}

// -----

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

// So do two of its outputs.
plan.program @two_outputs workspace <1024T + 4096> {
  %x = plan.input "x" : tensor<?xf32>
  %y = plan.output "y" : tensor<?xf32>
  plan.variant 1 to 64 {
    %a = plan.buffer "a" size <256T + 0> offset <0T + 0>
    %b = plan.buffer "b" size <256T + 0> offset <0T + 0>
    // expected-error @below {{needs 'a', but 'b' overwrites it}}
    // expected-note @below {{written here}}
    plan.launch @kernels::@k grid #one (write %a, scratch %b)
  }
}

// -----

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

// A launch between the writer and the reader takes the bytes.
plan.program @between workspace <1024T + 4096> {
  %x = plan.input "x" : tensor<?xf32>
  %y = plan.output "y" : tensor<?xf32>
  plan.variant 1 to 64 {
    %a = plan.buffer "a" size <256T + 0> offset <0T + 0>
    %b = plan.buffer "b" size <256T + 0> offset <0T + 0>
    plan.launch @kernels::@k grid #one (read %x, write %a)
    // expected-note @below {{written here}}
    plan.launch @kernels::@k grid #one (read %x, write %b)
    // expected-error @below {{needs 'a', but 'b' overwrites it}}
    plan.launch @kernels::@k grid #one (read %a, write %y)
  }
}

// -----

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

// One byte is shared.
plan.program @one_byte workspace <1024T + 4096> {
  %x = plan.input "x" : tensor<?xf32>
  %y = plan.output "y" : tensor<?xf32>
  plan.variant 1 to 64 {
    %a = plan.buffer "a" size <256T + 1> offset <0T + 0>
    %b = plan.buffer "b" size <16T + 0> offset <256T + 0>
    plan.launch @kernels::@k grid #one (read %x, write %a)
    // expected-note @below {{written here}}
    plan.launch @kernels::@k grid #one (read %x, write %b)
    // expected-error @below {{needs 'a', but 'b' overwrites it}}
    plan.launch @kernels::@k grid #one (read %a, write %y)
  }
}

// -----

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

// The overlap is only at the most tokens.
plan.program @at_most workspace <1024T + 4096> {
  %x = plan.input "x" : tensor<?xf32>
  %y = plan.output "y" : tensor<?xf32>
  plan.variant 1 to 64 {
    %a = plan.buffer "a" size <16T + 0> offset <0T + 0>
    %b = plan.buffer "b" size <0T + 16> offset <0T + 1008>
    plan.launch @kernels::@k grid #one (read %x, write %a)
    // expected-note @below {{written here}}
    plan.launch @kernels::@k grid #one (read %x, write %b)
    // expected-error @below {{needs 'a', but 'b' overwrites it}}
    plan.launch @kernels::@k grid #one (read %a, write %y)
  }
}

// -----

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

// The overlap is only at the fewest tokens.
plan.program @at_fewest workspace <1024T + 4096> {
  %x = plan.input "x" : tensor<?xf32>
  %y = plan.output "y" : tensor<?xf32>
  plan.variant 1 to 64 {
    %a = plan.buffer "a" size <0T + 32> offset <0T + 0>
    %b = plan.buffer "b" size <0T + 16> offset <16T + 0>
    plan.launch @kernels::@k grid #one (read %x, write %a)
    // expected-note @below {{written here}}
    plan.launch @kernels::@k grid #one (read %x, write %b)
    // expected-error @below {{needs 'a', but 'b' overwrites it}}
    plan.launch @kernels::@k grid #one (read %a, write %y)
  }
}

// -----

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

// They are apart at both ends, but swap places, and meet at 32 tokens.
plan.program @crossing workspace <1024T + 4096> {
  %x = plan.input "x" : tensor<?xf32>
  %y = plan.output "y" : tensor<?xf32>
  plan.variant 1 to 64 {
    %a = plan.buffer "a" size <0T + 16> offset <0T + 512>
    %b = plan.buffer "b" size <0T + 16> offset <16T + 0>
    plan.launch @kernels::@k grid #one (read %x, write %a)
    // expected-note @below {{written here}}
    plan.launch @kernels::@k grid #one (read %x, write %b)
    // expected-error @below {{needs 'a', but 'b' overwrites it}}
    plan.launch @kernels::@k grid #one (read %a, write %y)
  }
}

// -----

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

// One buffer covers two, of which the lower is still needed.
plan.program @covers_two workspace <1024T + 4096> {
  %x = plan.input "x" : tensor<?xf32>
  %y = plan.output "y" : tensor<?xf32>
  plan.variant 1 to 64 {
    %a = plan.buffer "a" size <0T + 16> offset <0T + 16>
    %c = plan.buffer "c" size <0T + 16> offset <0T + 32>
    %b = plan.buffer "b" size <0T + 64> offset <0T + 0>
    plan.launch @kernels::@k grid #one (write %c, write %a)
    // expected-note @below {{written here}}
    plan.launch @kernels::@k grid #one (read %x, write %b)
    // expected-error @below {{needs 'a', but 'b' overwrites it}}
    plan.launch @kernels::@k grid #one (read %a, write %y)
  }
}

// -----

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

// A keep-alive edge is ignored.
plan.program @kept workspace <1024T + 4096> {
  %x = plan.input "x" : tensor<?xf32>
  %y = plan.output "y" : tensor<?xf32>
  plan.variant 1 to 64 {
    %a = plan.buffer "a" size <256T + 0> offset <0T + 0>
    %b = plan.buffer "b" size <256T + 0> offset <0T + 0>
    plan.launch @kernels::@k grid #one (read %x, write %a)
    // expected-error @below {{needs 'a', but 'b' overwrites it}}
    // expected-note @below {{written here}}
    plan.launch @kernels::@k grid #one (write %b, write %y) keeping(%a)
  }
}

// -----

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

// A second write may be partial, so it does not restore the first.
plan.program @rewritten workspace <1024T + 4096> {
  %x = plan.input "x" : tensor<?xf32>
  %y = plan.output "y" : tensor<?xf32>
  plan.variant 1 to 64 {
    %a = plan.buffer "a" size <256T + 0> offset <0T + 0>
    %b = plan.buffer "b" size <256T + 0> offset <0T + 0>
    plan.launch @kernels::@k grid #one (read %x, write %a)
    // expected-note @below {{written here}}
    plan.launch @kernels::@k grid #one (read %x, write %b)
    // expected-error @below {{needs 'a', but 'b' overwrites it}}
    plan.launch @kernels::@k grid #one (read %x, write %a)
  }
}

// -----

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

// A read comes before the write.
plan.program @unwritten workspace <1024T + 4096> {
  %x = plan.input "x" : tensor<?xf32>
  %y = plan.output "y" : tensor<?xf32>
  plan.variant 1 to 64 {
    %a = plan.buffer "a" size <4T + 0> offset <0T + 0>
    // expected-error @below {{reads 'a', which no earlier launch has written}}
    plan.launch @kernels::@k grid #one (read %a, write %y)
    plan.launch @kernels::@k grid #one (read %x, write %a)
  }
}

// -----

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

// Scratch is read later.
plan.program @scratch workspace <1024T + 4096> {
  %x = plan.input "x" : tensor<?xf32>
  %y = plan.output "y" : tensor<?xf32>
  plan.variant 1 to 64 {
    %a = plan.buffer "a" size <4T + 0> offset <0T + 0>
    plan.launch @kernels::@k grid #one (read %x, scratch %a)
    // expected-error @below {{reads 'a', which no earlier launch has written}}
    plan.launch @kernels::@k grid #one (read %a, write %y)
  }
}

// -----

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

// The bound is too low for the most tokens.
plan.program @short workspace <1024T + 4096> {
  %x = plan.input "x" : tensor<?xf32>
  %y = plan.output "y" : tensor<?xf32>
  plan.variant 1 to 64 {
    // expected-error @below {{ends at byte 69633 for 64 tokens, but the workspace has 69632}}
    %a = plan.buffer "a" size <1088T + 1> offset <0T + 0>
  }
}

// -----

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

// The bound is too low for the fewest tokens.
plan.program @short workspace <1024T + 4096> {
  %x = plan.input "x" : tensor<?xf32>
  %y = plan.output "y" : tensor<?xf32>
  plan.variant 1 to 64 {
    // expected-error @below {{ends at byte 5121 for 1 tokens, but the workspace has 5120}}
    %a = plan.buffer "a" size <0T + 5121> offset <0T + 0>
  }
}

// -----

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

// The end wraps around.
plan.program @wraps workspace <1024T + 4096> {
  %x = plan.input "x" : tensor<?xf32>
  %y = plan.output "y" : tensor<?xf32>
  plan.variant 1 to 64 {
    // expected-error @below {{ends beyond 64 bits}}
    %a = plan.buffer "a" size <0T + 32> offset <0T + 9223372036854775792>
  }
}

// -----

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

// The offset is aligned only for even token counts.
plan.program @misaligned workspace <1024T + 4096> {
  %x = plan.input "x" : tensor<?xf32>
  %y = plan.output "y" : tensor<?xf32>
  plan.variant 1 to 64 {
    // expected-error @below {{is not aligned to 16 bytes}}
    %a = plan.buffer "a" size <4T + 0> offset <8T + 0>
  }
}

// -----

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

// A buffer has no place.
plan.program @unplaced workspace <1024T + 4096> {
  %x = plan.input "x" : tensor<?xf32>
  %y = plan.output "y" : tensor<?xf32>
  plan.variant 1 to 64 {
    // expected-error @below {{has no offset}}
    %a = plan.buffer "a" size <4T + 0>
  }
}

// -----

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

// The output is left out.
plan.program @no_output workspace <1024T + 4096> {
  %x = plan.input "x" : tensor<?xf32>
  %y = plan.output "y" : tensor<?xf32>
  // expected-error @below {{never writes the output 'y'}}
  plan.variant 1 to 64 {
    %a = plan.buffer "a" size <4T + 0> offset <0T + 0>
    plan.launch @kernels::@k grid #one (read %x, write %a)
  }
}

// -----

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
#one = #plan.grid<0T ceildiv 1 * 1 + 1>

// The planner has not run.
// expected-error @below {{has no workspace}}
plan.program @unplanned {
  %x = plan.input "x" : tensor<?xf32>
  %y = plan.output "y" : tensor<?xf32>
  plan.variant 1 to 64 {
    plan.launch @kernels::@k grid #one (read %x, write %y)
  }
}
