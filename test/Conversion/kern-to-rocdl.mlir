// RUN: split-file %s %t
// RUN: moe-opt %t/kernel.mlir --kern-to-rocdl=target=gfx1100 | FileCheck %t/kernel.mlir
// RUN: moe-opt %t/wave32.mlir --kern-to-rocdl=target=gfx1100 | FileCheck %t/wave32.mlir
// RUN: moe-opt %t/wave64.mlir --kern-to-rocdl=target=gfx942 | FileCheck %t/wave64.mlir
// RUN: moe-opt %t/rdna4.mlir --kern-to-rocdl=target=gfx1201 | FileCheck %t/rdna4.mlir
// RUN: moe-opt %t/dot.mlir --kern-to-rocdl=target=gfx906 | FileCheck %t/dot.mlir

//--- kernel.mlir
// CHECK: llvm.mlir.global private constant @table{{.*}}addr_space = 4
// CHECK: llvm.mlir.global external @shared_memory() {addr_space = 3

// CHECK-LABEL: llvm.func @kernel(%arg0: !llvm.ptr<1>, %arg1: i32)
// CHECK-SAME: rocdl.kernel, rocdl.max_flat_work_group_size = 64
func.func @kernel(%out: !kern.ptr, %tokens: i32) attributes {kern.threads = 64 : i32} {
  // CHECK-NEXT: %[[OUT:.*]] = llvm.addrspacecast %arg0
  kern.await_predecessor
  // CHECK-NEXT: %[[HIDDEN:.*]] = llvm.call_intrinsic "llvm.amdgcn.implicitarg.ptr"
  // CHECK-NEXT: %[[BLOCKS:.*]] = llvm.load %[[HIDDEN]] : !llvm.ptr<4> -> i32
  %blocks = kern.block_count
  // CHECK: llvm.alloca {{.*}} -> !llvm.ptr<5>
  %stack = kern.stack 4 of i32 align 0
  %table = kern.table dense<[1, 3, 9]> : tensor<3xi16>
  // CHECK: llvm.atomicrmw add %{{.*}} syncscope("workgroup")
  %shared = kern.shared_memory
  kern.atomic_add %tokens to %shared
  // CHECK: llvm.atomicrmw uinc_wrap %[[OUT]], %{{.*}} syncscope("agent")
  %ticket = kern.atomic_count %out until %tokens
  // CHECK: llvm.fence syncscope("workgroup") release {llvm.mmra
  // CHECK-NEXT: rocdl.s.barrier
  // CHECK-NEXT: llvm.fence syncscope("workgroup") acquire {llvm.mmra
  kern.barrier
  // CHECK: llvm.fence syncscope("workgroup") release{{$}}
  // CHECK-NEXT: rocdl.s.barrier
  // CHECK-NEXT: llvm.fence syncscope("workgroup") acquire{{$}}
  kern.barrier global
  // The high word comes first.
  // CHECK: "llvm.amdgcn.perm"(%[[BLOCKS]], %arg1,
  %bytes = kern.permute_bytes %tokens, %blocks by %tokens
  return
}

// There is no device library to call.
// CHECK-LABEL: llvm.func @mathematics
// CHECK-NOT: llvm.intr.{{exp|log|tanh}}
// CHECK: rocdl.exp2
// CHECK-NOT: llvm.intr.{{exp|log|tanh}}
func.func @mathematics(%x: f32) -> f32 {
  %0 = math.exp %x : f32
  %1 = math.log1p %0 : f32
  %2 = math.tanh %1 : f32
  return %2 : f32
}

// CHECK: "amdhsa_code_object_version", 500

//--- wave32.mlir
func.func @wave32(%r: i32, %s: f32) {
  %c2 = arith.constant 2 : i32
  %c8 = arith.constant 8 : i32
  %c16 = arith.constant 16 : i32
  %c32 = arith.constant 32 : i32
  %thread = kern.thread_id
  %lane = arith.remui %thread, %c32 : i32
  // CHECK: rocdl.readlane %arg0
  %fixed = kern.shuffle %r from %c2 : i32
  // CHECK: rocdl.ds_bpermute
  %any = kern.shuffle %s from %r : f32
  // quad_perm:[2,3,0,1]
  // CHECK: rocdl.update.dpp %{{.*}}, %arg0 with 78, 15, 15, true
  %by2 = arith.xori %lane, %c2 : i32
  %0 = kern.shuffle %r from %by2 : i32
  // row_xmask:8
  // CHECK: rocdl.update.dpp %{{.*}}, %arg0 with 360, 15, 15, true
  %by8 = arith.xori %lane, %c8 : i32
  %1 = kern.shuffle %r from %by8 : i32
  // CHECK: rocdl.permlanex16
  %by16 = arith.xori %lane, %c16 : i32
  %2 = kern.shuffle %r from %by16 : i32
  // CHECK-COUNT-4: rocdl.update.dpp
  // CHECK-COUNT-2: rocdl.readlane
  // CHECK-NOT: rocdl.readlane
  %most = kern.warp_max %r
  // CHECK: rocdl.ballot %{{.*}} : i32
  %peers = kern.matching_lanes %r
  // CHECK: rocdl.wmma.f32.16x16x16.bf16 {{.*}} (vector<16xi16>, vector<16xi16>, vector<8xf32>)
  %sums:8 = kern.mma [%r, %r, %r, %r, %r, %r, %r, %r] x [%r, %r, %r, %r, %r, %r, %r, %r]
      + [%s, %s, %s, %s, %s, %s, %s, %s] : f32, f32, f32, f32, f32, f32, f32, f32
  return
}

//--- wave64.mlir
func.func @wave64(%r: i32, %s: f32) {
  %c16 = arith.constant 16 : i32
  %c64 = arith.constant 64 : i32
  %thread = kern.thread_id
  %lane = arith.remui %thread, %c64 : i32
  // Only RDNA can swap rows without LDS.
  // CHECK: rocdl.ds_bpermute
  %by16 = arith.xori %lane, %c16 : i32
  %0 = kern.shuffle %r from %by16 : i32
  // CHECK-COUNT-4: rocdl.readlane
  %most = kern.warp_max %r
  // CHECK: rocdl.ballot %{{.*}} : i64
  %peers = kern.matching_lanes %r : i64
  // CHECK: rocdl.mfma.f32.16x16x16bf16.1k {{.*}} (vector<4xi16>, vector<4xi16>, vector<4xf32>
  %1:4 = kern.mma [%r, %r] x [%r, %r] + [%s, %s, %s, %s] : f32, f32, f32, f32
  // CHECK: rocdl.mfma.f32.16x16x16f16 {{.*}} (vector<4xf16>, vector<4xf16>, vector<4xf32>
  %2:4 = kern.mma f16 [%r, %r] x [%r, %r] + [%s, %s, %s, %s] : f32, f32, f32, f32
  return
}

//--- rdna4.mlir
func.func @rdna4(%r: i32, %s: f32) {
  // CHECK: rocdl.wmma.f32.16x16x16.f16 {{.*}} (vector<8xf16>, vector<8xf16>, vector<8xf32>)
  %sums:8 = kern.mma f16 [%r, %r, %r, %r] x [%r, %r, %r, %r]
      + [%s, %s, %s, %s, %s, %s, %s, %s] : f32, f32, f32, f32, f32, f32, f32, f32
  return
}

//--- dot.mlir
func.func @dot(%r: i32, %s: f32) {
  // CHECK: "llvm.amdgcn.fdot2"{{.*}} (vector<2xf16>, vector<2xf16>, f32, i1) -> f32
  %sum = kern.mma f16 [%r] x [%r] + [%s] : f32
  return
}
