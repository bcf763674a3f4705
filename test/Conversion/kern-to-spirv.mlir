// RUN: moe-opt %s --split-input-file --verify-diagnostics \
// RUN:   --kern-to-spirv=target=vulkan | FileCheck %s

// A vector becomes the widest accesses that its alignment allows, and a pair of
// bf16 stays one word.
// CHECK-LABEL: spirv.func @widen
// CHECK:       %[[WORD:.*]] = spirv.Load "PhysicalStorageBuffer" {{.*}} ["Aligned", 4] : i32
// CHECK:       spirv.ShiftLeftLogical %[[WORD]]
// CHECK:       spirv.BitwiseAnd %[[WORD]]
// CHECK:       spirv.FMul {{.*}} {no_contraction} : f32
// CHECK:       spirv.Store "PhysicalStorageBuffer" {{.*}} ["Aligned", 8] : vector<2xi32>
// CHECK:       spirv.ExecutionMode @widen "LocalSize", 64, 1, 1
// CHECK-LABEL: spirv.func @copy_bytes
func.func @widen(%from: !kern.ptr, %to: !kern.ptr, %tokens: i32)
    attributes {kern.threads = 64 : i32} {
  %pair = kern.load %from align 4 : !kern.ptr -> vector<2xbf16>
  %wide = arith.extf %pair : vector<2xbf16> to vector<2xf32>
  %square = arith.mulf %wide, %wide : vector<2xf32>
  kern.store %square to %to align 8 : vector<2xf32>, !kern.ptr
  return
}

// -----

func.func @halves(%from: !kern.ptr, %tokens: i32) attributes {kern.threads = 64 : i32} {
  %half = kern.load %from align 2 : !kern.ptr -> f16
  // expected-error @below {{'arith.addf' op does not exist in this form on vulkan}}
  %twice = arith.addf %half, %half : f16
  kern.store %twice to %from align 2 : f16, !kern.ptr
  return
}

// -----

func.func @shared_byte(%tokens: i32)
    attributes {kern.threads = 64 : i32, kern.shared_bytes = 16 : i32} {
  %shared = kern.shared_memory
  %byte = arith.trunci %tokens : i32 to i8
  // expected-error @below {{'kern.store' op does not exist in this form on vulkan}}
  kern.store %byte to %shared align 1 : i8, !kern.ptr<shared>
  return
}

// -----

func.func @matrices(%tokens: i32) attributes {kern.threads = 64 : i32} {
  // expected-error @below {{'kern.matrix_zero' op does not exist in this form on vulkan}}
  %sums = kern.matrix_zero
  return
}
