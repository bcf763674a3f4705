// RUN: moe-opt %s --kern-to-nvvm=target=sm_90a | FileCheck %s

// CHECK: llvm.mlir.global external @shared_memory() {addr_space = 3 : i32, alignment = 1024 : i64}

// CHECK-LABEL: llvm.func @warp
// CHECK-SAME: nvvm.kernel, nvvm.maxntid = array<i32: 64, 1, 1>, nvvm.minctasm = 3
func.func @warp(%out: !kern.ptr, %tokens: i32)
    attributes {kern.threads = 64 : i32, kern.resident_blocks = 3 : i32} {
  // CHECK: nvvm.griddepcontrol wait
  // CHECK-NEXT: nvvm.griddepcontrol launch_dependents
  kern.await_predecessor
  // CHECK: %[[THREAD:.*]] = nvvm.read.ptx.sreg.tid.x
  %thread = kern.thread_id
  // CHECK: nvvm.shfl.sync idx %{{.*}}, %[[THREAD]]
  %other = kern.shuffle %thread from %tokens : i32
  // CHECK: nvvm.redux.sync max
  %most = kern.warp_max %other
  // CHECK: nvvm.match.sync any
  %peers = kern.matching_lanes %most
  // CHECK: nvvm.prmt
  %bytes = kern.permute_bytes %peers, %most by %tokens
  // CHECK: llvm.mlir.addressof @shared_memory
  %shared = kern.shared_memory
  kern.store %bytes to %shared align 4 : i32, !kern.ptr<shared>
  // CHECK: nvvm.barrier0
  kern.barrier
  return
}

// CHECK-LABEL: llvm.func @products
func.func @products(%r: i32, %s: f32, %b: i64) {
  // Pins differ, so that LLVM cannot merge them.
  // CHECK: llvm.inline_asm has_side_effects {{.*}}"// 0", "=f,0"
  // CHECK: llvm.inline_asm has_side_effects {{.*}}"// 1", "=r,0"
  %sum = kern.pin %s : f32
  %a = kern.pin %r : i32
  // CHECK: nvvm.mma.sync {{.*}} #nvvm.shape<m = 16, n = 8, k = 16>
  %0:4 = kern.mma [%a, %a, %a, %a] x [%r, %r] + [%sum, %s, %s, %s] : f32, f32, f32, f32
  // CHECK: "wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 {$0,$1,$2,$3}, {$8,$9,$10,$11}, $12, 1, 1, 1, 0;", "=f,=f,=f,=f,0,1,2,3,r,r,r,r,l"
  %1:4 = kern.warpgroup_mma bf16 [%a, %a, %a, %a : i32, i32, i32, i32] x %b + [%0#0, %0#1, %0#2, %0#3] : f32, f32, f32, f32
  return
}

// CHECK-LABEL: llvm.func @other_operands
func.func @other_operands(%r: i32, %s: f32, %b: i64, %adds: i1) {
  // CHECK: nvvm.mma.sync {{.*}} #nvvm.shape<m = 16, n = 8, k = 16>} : (vector<2xf16>
  %0:4 = kern.mma f16 [%r, %r, %r, %r] x [%r, %r] + [%s, %s, %s, %s] : f32, f32, f32, f32
  // CHECK: wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {$0, $1, $2, $3}, $8, $9, p,
  %1:4 = kern.warpgroup_mma f16 [%b : i64] x %b + [%s, %s, %s, %s] : f32, f32, f32, f32
  // CHECK: "wgmma.mma_async.sync.aligned.m64n8k32.f32.e4m3.e4m3 {$0,$1,$2,$3}, {$8,$9,$10,$11}, $12, $13, 1, 1;", "=f,=f,=f,=f,0,1,2,3,r,r,r,r,l,b"
  %2:4 = kern.warpgroup_mma f8E4M3FN [%r, %r, %r, %r : i32, i32, i32, i32] x %b
      + [%s, %s, %s, %s] if %adds : f32, f32, f32, f32
  return
}

// CHECK-LABEL: llvm.func @boxes
// CHECK-SAME: %arg0: !llvm.ptr {llvm.align = 64 : i64, llvm.byval = !llvm.array<128 x i8>, nvvm.grid_constant}
func.func @boxes(%map: !kern.ptr {kern.tensor_map = array<i64: 64, 2, 64, 0, 0, 128, 16, 1>},
                 %row: i32) attributes {kern.threads = 32 : i32, kern.shared_bytes = 4096 : i32} {
  %shared = kern.shared_memory
  // CHECK: nvvm.cp.async.bulk.tensor.shared.cluster.global %{{.*}}, %arg0, %{{.*}}, box[%arg1, %arg1]
  kern.copy_box %map[%row, %row] to %shared blocks 1 signals %shared
  return
}

// CHECK-LABEL: llvm.func @copies
func.func @copies(%source: !kern.ptr, %destination: !kern.ptr<shared>) {
  // CHECK: nvvm.cp.async.shared.global %arg1, %{{.*}}, 16, cache = cg
  kern.copy_async %source to %destination
  // CHECK-NEXT: nvvm.cp.async.commit.group
  kern.commit_copies
  kern.keep_order
  // CHECK-NEXT: nvvm.cp.async.wait.group 1
  kern.await_copies 1
  return
}

// There is no libdevice, and NVPTX cannot select these intrinsics.
// CHECK-LABEL: llvm.func @mathematics
// CHECK-NOT: llvm.intr.{{exp|log|tanh}}
// CHECK: llvm.nvvm.ex2.approx.ftz
// CHECK-NOT: llvm.intr.{{exp|log|tanh}}
func.func @mathematics(%x: f32) -> f32 {
  %0 = math.exp %x : f32
  %1 = math.log1p %0 : f32
  %2 = math.tanh %1 : f32
  return %2 : f32
}
