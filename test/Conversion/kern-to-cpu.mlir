// RUN: moe-opt %s --kern-to-cpu | FileCheck %s --implicit-check-not=llvm.intr.exp

// CHECK: llvm.mlir.global private constant @[[TABLE:.*]](dense<[1, 3]> : tensor<2xi16>)
// CHECK-NOT: llvm.mlir.global

// CHECK: llvm.func @kernel(%[[OPERANDS:.*]]: !llvm.ptr, %[[T:.*]]: i32, %[[BLOCK:.*]]: i32, %[[BLOCKS:.*]]: i32)
func.func @kernel(%in: !llvm.ptr, %out: !llvm.ptr, %tokens: i32)
    attributes {kern.threads = 1 : i32} {
  // CHECK: %[[SLOT:.*]] = llvm.getelementptr %[[OPERANDS]][1]
  // CHECK: %[[OUT:.*]] = llvm.load %[[SLOT]]
  kern.await_predecessor
  // CHECK: llvm.store %[[T]], %[[OUT]]
  // CHECK: llvm.store %[[BLOCK]], %[[OUT]]
  // CHECK: llvm.store %[[BLOCKS]], %[[OUT]]
  %block = kern.block_id
  %blocks = kern.block_count
  llvm.store %tokens, %out : i32, !llvm.ptr
  llvm.store %block, %out : i32, !llvm.ptr
  llvm.store %blocks, %out : i32, !llvm.ptr

  // CHECK-COUNT-2: llvm.mlir.addressof @[[TABLE]]
  %a = kern.table dense<[1, 3]> : tensor<2xi16> -> !llvm.ptr
  %b = kern.table dense<[1, 3]> : tensor<2xi16> -> !llvm.ptr

  // The exponential is a polynomial, and no call into the C library.
  // CHECK: llvm.intr.fma
  %x = llvm.load %in : !llvm.ptr -> f32
  %y = math.exp %x : f32
  llvm.store %y, %out : f32, !llvm.ptr
  return
}
