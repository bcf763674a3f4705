// RUN: moe-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<3x8xf32>) {
  // expected-error @below {{expects the input to be [T, E], but it is [3, 8]}}
  %0:2 = moe.route softmax top 2 %x : (tensor<3x8xf32>) -> (tensor<?x2xi32>, tensor<?x2xf32>)
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>) {
  // expected-error @below {{cannot choose 9 of 8 experts}}
  %0:2 = moe.route softmax top 9 %x : (tensor<?x8xf32>) -> (tensor<?x9xi32>, tensor<?x9xf32>)
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>) {
  // expected-error @below {{cannot divide 8 experts into 3 equal groups}}
  %0:2 = moe.route softmax top 2 %x groups 3 : (tensor<?x8xf32>) -> (tensor<?x2xi32>, tensor<?x2xf32>)
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>) {
  // expected-error @below {{cannot divide 8 experts into 8 equal groups of two or more}}
  %0:2 = moe.route softmax top 2 %x groups 8 : (tensor<?x8xf32>) -> (tensor<?x2xi32>, tensor<?x2xf32>)
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>) {
  // expected-error @below {{cannot use 3 of 2 groups}}
  %0:2 = moe.route softmax top 2 %x groups 2 use 3 : (tensor<?x8xf32>) -> (tensor<?x2xi32>, tensor<?x2xf32>)
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>) {
  // expected-error @below {{has an epsilon, but does not normalize}}
  %0:2 = moe.route softmax top 2 %x epsilon 1.0 : (tensor<?x8xf32>) -> (tensor<?x2xi32>, tensor<?x2xf32>)
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>, %b: tensor<4xf32>) {
  // expected-error @below {{expects a bias to be [8], but it is [4]}}
  %0:2 = moe.route softmax top 2 %x logit_bias %b : (tensor<?x8xf32>, tensor<4xf32>) -> (tensor<?x2xi32>, tensor<?x2xf32>)
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>, %ids: tensor<?x2xi32>) {
  // expected-error @below {{selects nothing when ids are given}}
  %0:2 = moe.route softmax top 2 %x given_ids %ids rank_logits : (tensor<?x8xf32>, tensor<?x2xi32>) -> (tensor<?x2xi32>, tensor<?x2xf32>)
  return
}

// -----

func.func @f(%ids: tensor<?x2xi32>) {
  // expected-error @below {{expects 1 to 2^31-1 experts}}
  %0 = moe.sort %ids experts 0 : tensor<?x2xi32>
  return
}

// -----

func.func @f(%ids: tensor<?x2xi32>) {
  // expected-error @below {{expects its experts' ids to be from 0}}
  %0 = moe.sort %ids experts 4 from -1 : tensor<?x2xi32>
  return
}

// -----

func.func @f(%g: !moe.groups) {
  // expected-error @below {{expects its groups to come from moe.sort}}
  %0:3 = moe.sort_tables %g : tensor<?x2xi32>, tensor<?x2xi32>, tensor<4xi32>
  return
}

// -----

func.func @f(%ids: tensor<?x2xi32>) {
  %g = moe.sort %ids experts 4 : tensor<?x2xi32>
  // expected-error @below {{expects the counts to be [4], but it is [5]}}
  %0:3 = moe.sort_tables %g : tensor<?x2xi32>, tensor<?x2xi32>, tensor<5xi32>
  return
}

// -----

func.func @f(%x: tensor<?x1x8xf32>, %ids: tensor<?x2xi32>) {
  %w = moe.weight "w" : tensor<4x6x8xf32>
  %g = moe.sort %ids experts 4 : tensor<?x2xi32>
  // expected-error @below {{reads 6 rows from row 1 of a weight that has 6}}
  %0 = moe.grouped_matmul %x, [%w] rows [1] by %g
      : (tensor<?x1x8xf32>, tensor<4x6x8xf32>, !moe.groups) -> tensor<?x2x6xf32> {
  ^bb0(%sum: f32):
    moe.yield %sum
  }
  return
}

// -----

func.func @f(%x: tensor<?x1x8xf32>, %ids: tensor<?x2xi32>) {
  %w = moe.weight "w" : tensor<4x6x8xf32>
  %g = moe.sort %ids experts 4 : tensor<?x2xi32>
  // expected-error @below {{and a row for each}}
  %0 = moe.grouped_matmul %x, [%w] rows [0, 0] by %g
      : (tensor<?x1x8xf32>, tensor<4x6x8xf32>, !moe.groups) -> tensor<?x2x6xf32> {
  ^bb0(%sum: f32):
    moe.yield %sum
  }
  return
}

// -----

func.func @f(%x: tensor<?x1x8xf32>, %ids: tensor<?x2xi32>) {
  %w = moe.weight "w" : tensor<4x6x8xf32>
  %g = moe.sort %ids experts 5 : tensor<?x2xi32>
  // expected-error @below {{has a weight of 4 experts, but groups for 5}}
  %0 = moe.grouped_matmul %x, [%w] rows [0] by %g
      : (tensor<?x1x8xf32>, tensor<4x6x8xf32>, !moe.groups) -> tensor<?x2x6xf32> {
  ^bb0(%sum: f32):
    moe.yield %sum
  }
  return
}

// -----

func.func @f(%x: tensor<?x1x8xf32>, %ids: tensor<?x2xi32>) {
  %w = moe.weight "w" : tensor<4x6x8xf32>
  %g = moe.sort %ids experts 4 : tensor<?x2xi32>
  // expected-error @below {{expects the result to be [T, 2, 6], but it is [T, 1, 6]}}
  %0 = moe.grouped_matmul %x, [%w] rows [0] by %g
      : (tensor<?x1x8xf32>, tensor<4x6x8xf32>, !moe.groups) -> tensor<?x1x6xf32> {
  ^bb0(%sum: f32):
    moe.yield %sum
  }
  return
}

// -----

func.func @f(%x: tensor<?x1x8xf32>, %ids: tensor<?x2xi32>, %e: tensor<6x4xf32>) {
  %w = moe.weight "w" : tensor<4x6x8xf32>
  %g = moe.sort %ids experts 4 : tensor<?x2xi32>
  // expected-error @below {{expects the expert_column operand to be [4, 6], but it is [6, 4]}}
  %0 = moe.grouped_matmul %x, [%w] rows [0] by %g with(expert_column %e)
      : (tensor<?x1x8xf32>, tensor<4x6x8xf32>, !moe.groups, tensor<6x4xf32>) -> tensor<?x2x6xf32> {
  ^bb0(%sum: f32, %b: f32):
    moe.yield %sum
  }
  return
}

// -----

func.func @f(%x: tensor<?x1x8xf32>, %ids: tensor<?x2xi32>, %e: tensor<6xf32>) {
  %w = moe.weight "w" : tensor<4x6x8xf32>
  %g = moe.sort %ids experts 4 : tensor<?x2xi32>
  // expected-error @below {{expected expert_column, expert, slot, token or column}}
  %0 = moe.grouped_matmul %x, [%w] rows [0] by %g with(row %e)
      : (tensor<?x1x8xf32>, tensor<4x6x8xf32>, !moe.groups, tensor<6xf32>) -> tensor<?x2x6xf32> {
  ^bb0(%sum: f32):
    moe.yield %sum
  }
  return
}

// -----

func.func @f(%x: tensor<?x1x8xf32>, %ids: tensor<?x2xi32>, %e: tensor<6xf32>) {
  %w = moe.weight "w" : tensor<4x6x8xf32>
  %g = moe.sort %ids experts 4 : tensor<?x2xi32>
  // expected-error @below {{expects an epilogue with 2 f32 arguments}}
  %0 = moe.grouped_matmul %x, [%w] rows [0] by %g with(column %e)
      : (tensor<?x1x8xf32>, tensor<4x6x8xf32>, !moe.groups, tensor<6xf32>) -> tensor<?x2x6xf32> {
  ^bb0(%sum: f32):
    moe.yield %sum
  }
  return
}

// -----

func.func @f(%x: tensor<?x1x8xf32>, %ids: tensor<?x2xi32>) {
  %w = moe.weight "w" : tensor<4x6x8xf32>
  %g = moe.sort %ids experts 4 : tensor<?x2xi32>
  %0 = moe.grouped_matmul %x, [%w] rows [0] by %g
      : (tensor<?x1x8xf32>, tensor<4x6x8xf32>, !moe.groups) -> tensor<?x2x6xf32> {
  ^bb0(%sum: f32):
  // expected-error @below {{is not elementwise}}
    %1 = moe.weight "w" : tensor<8xf32>
    moe.yield %sum
  }
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>, %e: tensor<?x1xf32>) {
  %w = moe.weight "w" : tensor<6x8xf32>
  // expected-error @below {{is dense, so it takes no slot operand}}
  %0 = moe.grouped_matmul %x, [%w] rows [0] with(slot %e)
      : (tensor<?x8xf32>, tensor<6x8xf32>, tensor<?x1xf32>) -> tensor<?x6xf32> {
  ^bb0(%sum: f32, %slot: f32):
    moe.yield %sum
  }
  return
}

// -----

func.func @f(%x: tensor<?x2x8xf32>, %f: tensor<?x2x1xf32>) {
  // expected-error @below {{expects a factor to be [T, 2], but it is [T, 2, 1]}}
  %0 = moe.combine %x times(%f) : (tensor<?x2x8xf32>, tensor<?x2x1xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @f(%x: tensor<?x2x8xf32>, %a: tensor<8xf32>) {
  // expected-error @below {{expects an addend to be [T, 8], but it is [8]}}
  %0 = moe.combine %x plus(%a) : (tensor<?x2x8xf32>, tensor<8xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @f(%x: tensor<?x2x2x8xf32>) {
  // expected-error @below {{expects the source to be [T, k, W] or [T, W]}}
  %0 = moe.combine %x : (tensor<?x2x2x8xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{can be column_major only as experts' floats}}
  %w = moe.weight "w" column_major : tensor<4x6x32x!moe.quant<q8_0>>
  return
}
