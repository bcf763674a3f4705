// RUN: moe-opt %s --split-input-file --verify-diagnostics

func.func @valid(%r: i32, %s: f32, %b: i64) {
  %0:4 = kern.mma [%r, %r, %r, %r] x [%r, %r] + [%s, %s, %s, %s] : f32, f32, f32, f32
  %1:4 = kern.warpgroup_mma [%r, %r, %r, %r] x %b + [%s, %s, %s, %s] : f32, f32, f32, f32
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
  %0:2 = kern.warpgroup_mma [%r, %r, %r, %r] x %b + [%s, %s] : f32, f32
  return
}

// -----

func.func @lost_sums(%r: i32, %s: f32, %b: i64) {
  // expected-error @+1 {{expects 4 results, but has 1}}
  %0 = kern.warpgroup_mma [%r, %r, %r, %r] x %b + [%s, %s, %s, %s] : f32
  return
}
