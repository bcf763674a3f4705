// RUN: moe-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{has no variant}}
plan.program @empty {
  %x = plan.input "x" : tensor<?xf32>
}

// -----

plan.program @gap {
  plan.variant 1 to 16 {^bb0:}
  // expected-error @below {{starts at 18 tokens, expected 17}}
  plan.variant 18 to 64 {^bb0:}
}

// -----

plan.program @port {
  // expected-error @below {{may be dynamic only in its first dimension}}
  %x = plan.input "x" : tensor<4x?xf32>
}

// -----

plan.program @format {
  // expected-error @below {{has the unknown format 'q9_9'}}
  %w = plan.weight "w" "q9_9" [32]
}

// -----

plan.program @negative {
  plan.variant 1 to 16 {
    // expected-error @below {{has a negative offset}}
    %a = plan.buffer "a" size <16T + 0> offset <-16T + 256>
  }
}

// -----

plan.program @overflow {
  plan.variant 1 to 4 {
    // expected-error @below {{size overflows 64 bits at 4 tokens}}
    %a = plan.buffer "a" size <2305843009213693952T + 0>
  }
}

// -----

plan.program @writes_input {
  %x = plan.input "x" : tensor<?xf32>
  plan.variant 1 to 4 {
    // expected-error @below {{may only read argument 0}}
    plan.launch @k grid <0T ceildiv 1 * 1 + 1> (write %x)
  }
}

// -----

plan.program @huge_grid {
  %x = plan.input "x" : tensor<?xf32>
  plan.variant 1 to 65536 {
    // expected-error @below {{needs more than 2^31 blocks at 65536 tokens}}
    plan.launch @k grid <8T ceildiv 1 * 4096 + 0> (read %x)
  }
}

// -----

plan.program @zero_divisor {
  %x = plan.input "x" : tensor<?xf32>
  plan.variant 1 to 4 {
    // expected-error @below {{has an empty grid or divides by zero}}
    plan.launch @k grid <1T ceildiv 0 * 1 + 0> (read %x)
  }
}

// -----

module @kernels {
  func.func nested @k(!llvm.ptr, !llvm.ptr, i32)
}
plan.program @arity {
  %x = plan.input "x" : tensor<?xf32>
  plan.variant 1 to 4 {
    // expected-error @below {{passes 1 pointers and T, but @kernels::@k takes 3 arguments}}
    plan.launch @kernels::@k grid <0T ceildiv 1 * 1 + 1> (read %x)
  }
}

// -----

plan.program @one_weight {
  %w = plan.weight "w" "f32" [32]
  plan.variant 1 to 4 {^bb0:}
}
// expected-error @below {{names 2 tensors, but the program has 1 weights}}
plan.layer 0 runs @one_weight with ["a", "b"]
