// What a target lacks is an error, where LLVM would abort.

// RUN: moe-opt %s --split-input-file --verify-diagnostics --kern-to-nvvm=target=sm_75
// RUN: moe-opt %s --split-input-file --verify-diagnostics --kern-to-rocdl=target=gfx1030

func.func @bf16(%r: i32, %s: f32) {
  // expected-error-re @below {{'kern.mma' op does not exist in this form on {{sm_75|gfx1030}}}}
  %0:4 = kern.mma [%r, %r, %r, %r] x [%r, %r] + [%s, %s, %s, %s] : f32, f32, f32, f32
  return
}

// -----

func.func @another_targets_registers(%r: i32, %s: f32) {
  // expected-error @below {{'kern.mma' op does not exist in this form}}
  %0:4 = kern.mma f16 [%r, %r] x [%r, %r] + [%s, %s, %s, %s] : f32, f32, f32, f32
  return
}

// -----

func.func @warpgroups(%r: i32, %s: f32, %b: i64) {
  // expected-error @below {{'kern.warpgroup_mma' op does not exist in this form}}
  %0:4 = kern.warpgroup_mma bf16 [%r, %r, %r, %r : i32, i32, i32, i32] x %b + [%s, %s, %s, %s] : f32, f32, f32, f32
  return
}

// -----

func.func @asynchronous_copies() {
  // expected-error @below {{'kern.commit_copies' op does not exist in this form}}
  kern.commit_copies
  return
}

// -----

func.func @wider_warp(%r: i32) {
  // expected-error @below {{'kern.matching_lanes' op does not exist in this form}}
  %peers = kern.matching_lanes %r : i64
  return
}

// -----

// expected-error-re @below {{kernel large needs 65537 bytes of shared memory, but {{.*}} has 65536}}
func.func @large(%tokens: i32)
    attributes {kern.threads = 64 : i32, kern.shared_bytes = 65537 : i32} {
  return
}
