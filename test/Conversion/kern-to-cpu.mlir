// RUN: moe-opt %s --kern-to-cpu=target=cpu | FileCheck %s --implicit-check-not=llvm.intr.exp

// CHECK: llvm.mlir.global private constant @[[TABLE:.*]](dense<[1, 3]> : tensor<2xi16>)
// CHECK-NOT: llvm.mlir.global

// CHECK: llvm.func @kernel(%[[OPERANDS:.*]]: !llvm.ptr, %[[T:.*]]: i32, %[[BLOCK:.*]]: i32, %[[BLOCKS:.*]]: i32)
func.func @kernel(%in: !kern.ptr, %out: !kern.ptr, %tokens: i32)
    attributes {kern.threads = 1 : i32} {
  // CHECK: %[[SLOT:.*]] = llvm.getelementptr %[[OPERANDS]][1]
  // CHECK: %[[OUT:.*]] = llvm.load %[[SLOT]]
  kern.await_predecessor
  // CHECK: llvm.store %[[T]], %[[OUT]]
  // CHECK: llvm.store %[[BLOCK]], %[[OUT]]
  // CHECK: llvm.store %[[BLOCKS]], %[[OUT]]
  %block = kern.block_id
  %blocks = kern.block_count
  kern.store %tokens to %out align 4 : i32, !kern.ptr
  kern.store %block to %out align 4 : i32, !kern.ptr
  kern.store %blocks to %out align 4 : i32, !kern.ptr

  // CHECK-COUNT-2: llvm.mlir.addressof @[[TABLE]]
  %a = kern.table dense<[1, 3]> : tensor<2xi16>
  %b = kern.table dense<[1, 3]> : tensor<2xi16>

  // The exponential is a polynomial, and no call into the C library.
  // CHECK: llvm.intr.fma
  %x = kern.load %in align 4 : !kern.ptr -> f32
  %y = math.exp %x : f32
  kern.store %y to %out align 4 : f32, !kern.ptr
  return
}
