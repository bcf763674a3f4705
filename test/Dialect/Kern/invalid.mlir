// RUN: moe-opt %s --split-input-file --verify-diagnostics

func.func @valid(%r: i32, %s: f32, %b: i64) {
  %0:4 = kern.mma [%r, %r, %r, %r] x [%r, %r] + [%s, %s, %s, %s] : f32, f32, f32, f32
  %1:4 = kern.warpgroup_mma bf16 [%r, %r, %r, %r : i32, i32, i32, i32] x %b + [%s, %s, %s, %s] : f32, f32, f32, f32
  %dot = kern.mma f16 [%r] x [%r] + [%s] : f32
  %mfma:4 = kern.mma [%r, %r] x [%r, %r] + [%s, %s, %s, %s] : f32, f32, f32, f32
  %wmma:8 = kern.mma f16 [%r, %r, %r, %r] x [%r, %r, %r, %r] + [%s, %s, %s, %s, %s, %s, %s, %s]
      : f32, f32, f32, f32, f32, f32, f32, f32
  return
}

// -----

func.func @unknown_instruction(%r: i32, %s: f32) {
  // expected-error @+1 {{expects 1, 2, 4 or 8 registers of a, but has 3}}
  %0 = kern.mma [%r, %r, %r] x [%r] + [%s] : f32
  return
}

// -----

func.func @dot_of_two_sums(%r: i32, %s: f32) {
  // expected-error @+1 {{expects 1 sums, but has 2}}
  %0:2 = kern.mma f16 [%r] x [%r] + [%s, %s] : f32, f32
  return
}

// -----

func.func @negative_groups() {
  // expected-error @+1 {{whose value is non-negative}}
  kern.await_copies -1
  return
}

// -----

func.func @short_fragment(%r: i32, %s: f32) {
  // expected-error @+1 {{expects 2 registers of b, but has 1}}
  %0:4 = kern.mma [%r, %r, %r, %r] x [%r] + [%s, %s, %s, %s] : f32, f32, f32, f32
  return
}

// -----

func.func @odd_width(%r: i32, %s: f32, %b: i64) {
  // expected-error @+1 {{expects 4 to 128 sums in steps of 4, but has 2}}
  %0:2 = kern.warpgroup_mma bf16 [%r, %r, %r, %r : i32, i32, i32, i32] x %b + [%s, %s] : f32, f32
  return
}

// -----

func.func @lost_sums(%r: i32, %s: f32, %b: i64) {
  // expected-error @+1 {{expects 4 results, but has 1}}
  %0 = kern.warpgroup_mma bf16 [%r, %r, %r, %r : i32, i32, i32, i32] x %b + [%s, %s, %s, %s] : f32
  return
}

// -----

func.func @unmapped(%source: !kern.ptr, %to: !kern.ptr<shared>, %row: i32) {
  // expected-error @+1 {{expects an operand that has a kern.tensor_map}}
  kern.copy_box %source[%row] to %to blocks 1 signals %to
  return
}

// -----

func.func @other_rank(%map: !kern.ptr {kern.tensor_map = array<i64: 64, 2, 64, 0>},
                      %to: !kern.ptr<shared>, %row: i32) {
  // expected-error @+1 {{expects 1 indices, but has 2}}
  kern.copy_box %map[%row, %row] to %to blocks 1 signals %to
  return
}
