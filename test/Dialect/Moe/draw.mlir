// RUN: moe-opt %s --moe-draw=file=%t.before.dot --moe-fuse --moe-draw=file=%t.after.dot -o /dev/null
// RUN: FileCheck %s --check-prefix=BEFORE --input-file %t.before.dot
// RUN: FileCheck %s --check-prefix=AFTER --input-file %t.after.dot
// RUN: not moe-opt %s --moe-draw=file=%t.missing/graph.dot 2>&1 | FileCheck %s --check-prefix=ERROR

// BEFORE: digraph moe {
// BEFORE: n1 [label="x"
// BEFORE: n2 [label="the \"up\" weight"
// BEFORE: n3 [label="mul_mat"
// BEFORE: n1 -> n3 [label="Tx8"]
// BEFORE: n4 [label="silu"

// AFTER: n3 [label="grouped_matmul\nsilu", shape=box, style=filled
// AFTER: n4 [label="result0"
// AFTER: n3 -> n4 [label="Tx6"]

// ERROR: error: cannot write the drawing: {{.*}}graph.dot
func.func @ffn(%x: tensor<?x8xf32> {moe.name = "x"}) -> tensor<?x6xf32> {
  %w = moe.weight "the \"up\" weight" : tensor<6x8xf16>
  %0 = moe.mul_mat %w, %x : (tensor<6x8xf16>, tensor<?x8xf32>) -> tensor<?x6xf32>
  %1 = moe.silu %0 : tensor<?x6xf32>
  return %1 : tensor<?x6xf32>
}
