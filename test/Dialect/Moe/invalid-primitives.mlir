// RUN: moe-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: f32) {
  // expected-error @below {{takes scalars in an epilogue, and tensors elsewhere}}
  %0 = moe.silu %x : f32
  return
}

// -----

func.func @f(%a: tensor<?x8xf32>, %b: tensor<3xf32>) {
  // expected-error @below {{cannot repeat [3] to [T, 8]}}
  %0 = moe.add %a, %b : (tensor<?x8xf32>, tensor<3xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @f(%a: tensor<?x2x8xf32>, %b: tensor<?x1xf32>) {
  // expected-error @below {{cannot repeat [T, 1] to [T, 2, 8]}}
  %0 = moe.mul %a, %b : (tensor<?x2x8xf32>, tensor<?x1xf32>) -> tensor<?x2x8xf32>
  return
}

// -----

func.func @f(%a: tensor<?x8xf32>, %b: tensor<8xf32>) {
  // expected-error @below {{expects the result to be [T, 8], but it is [T, 16]}}
  %0 = moe.add %a, %b : (tensor<?x8xf32>, tensor<8xf32>) -> tensor<?x16xf32>
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>) {
  // expected-error @below {{expects min <= max}}
  %0 = moe.clamp %x min 1.0 max 0x7FC00000 : tensor<?x8xf32>
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>) {
  // expected-error @below {{swiglu_oai takes an alpha and a limit}}
  %0 = moe.glu swiglu_oai %x, %x limit 7.0 : tensor<?x8xf32>
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>) {
  // expected-error @below {{reglu takes no alpha and no limit}}
  %0 = moe.glu reglu %x, %x limit 7.0 : tensor<?x8xf32>
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>) {
  // expected-error @below {{expects a positive limit}}
  %0 = moe.glu swiglu_clamp %x, %x limit 0.0 : tensor<?x8xf32>
  return
}

// -----

func.func @f(%a: tensor<4x6xf32>, %b: tensor<?x8xf32>) {
  // expected-error @below {{multiplies rows of 8 elements by a weight with rows of 6}}
  %0 = moe.mul_mat %a, %b : (tensor<4x6xf32>, tensor<?x8xf32>) -> tensor<?x4xf32>
  return
}

// -----

func.func @f(%a: tensor<2x4x8xf32>, %b: tensor<?x8xf32>) {
  // expected-error @below {{expects the weight to be [N, K] or [K], but it is [2, 4, 8]}}
  %0 = moe.mul_mat %a, %b : (tensor<2x4x8xf32>, tensor<?x8xf32>) -> tensor<?x4xf32>
  return
}

// -----

func.func @f(%a: tensor<4x8xf32>, %b: tensor<?x8xf32>) {
  // expected-error @below {{expects the result to be [T, 4], but it is [T, 8]}}
  %0 = moe.mul_mat %a, %b : (tensor<4x8xf32>, tensor<?x8xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @f(%a: tensor<?x8xf32>, %b: tensor<8xf32>) {
  // expected-error @below {{by a weight with T}}
  %0 = moe.mul_mat %a, %b : (tensor<?x8xf32>, tensor<8xf32>) -> tensor<?xf32>
  return
}

// -----

func.func @f(%b: tensor<?x8xf32>) {
  %a = moe.opaque "cache"() : () -> tensor<4x8xf16>
  // expected-error @below {{to come from moe.weight or an argument}}
  %0 = moe.mul_mat %a, %b : (tensor<4x8xf16>, tensor<?x8xf32>) -> tensor<?x4xf32>
  return
}

// -----

func.func @f(%a: tensor<4x8x!moe.quant<q9>>, %b: tensor<?x8xf32>) {
  // expected-error @below {{the quantised formats are}}
  %0 = moe.mul_mat %a, %b : (tensor<4x8x!moe.quant<q9>>, tensor<?x8xf32>) -> tensor<?x4xf32>
  return
}

// -----

func.func @f(%a: tensor<5x4x8xf32>, %b: tensor<?x3x8xf32>, %c: tensor<?x2xi32>) {
  // expected-error @below {{expects the input to be [T, 2, 8], but it is [T, 3, 8]}}
  %0 = moe.mul_mat_id %a, %b, %c : (tensor<5x4x8xf32>, tensor<?x3x8xf32>, tensor<?x2xi32>) -> tensor<?x2x4xf32>
  return
}

// -----

func.func @f(%a: tensor<5x4x8xf32>, %b: tensor<?x1x8xf32>, %c: tensor<?x2xi32>) {
  // expected-error @below {{expects the result to be [T, 2, 4]}}
  %0 = moe.mul_mat_id %a, %b, %c : (tensor<5x4x8xf32>, tensor<?x1x8xf32>, tensor<?x2xi32>) -> tensor<?x1x4xf32>
  return
}

// -----

func.func @f(%a: tensor<4x8xf32>, %b: tensor<?x1x8xf32>, %c: tensor<?x2xi32>) {
  // expected-error @below {{expects the weight to be [E, N, K]}}
  %0 = moe.mul_mat_id %a, %b, %c : (tensor<4x8xf32>, tensor<?x1x8xf32>, tensor<?x2xi32>) -> tensor<?x2x4xf32>
  return
}

// -----

func.func @f(%a: tensor<?x2x8xf32>, %b: tensor<5x4xf32>, %c: tensor<?x2xi32>) {
  // expected-error @below {{expects the bias to be [5, 8], but it is [5, 4]}}
  %0 = moe.add_id %a, %b, %c : (tensor<?x2x8xf32>, tensor<5x4xf32>, tensor<?x2xi32>) -> tensor<?x2x8xf32>
  return
}

// -----

func.func @f(%a: tensor<?x2x8xf32>, %b: tensor<5x8xf32>, %c: tensor<?x3xi32>) {
  // expected-error @below {{expects the ids to be [T, 2], but it is [T, 3]}}
  %0 = moe.add_id %a, %b, %c : (tensor<?x2x8xf32>, tensor<5x8xf32>, tensor<?x3xi32>) -> tensor<?x2x8xf32>
  return
}

// -----

func.func @f(%a: tensor<?x8x1xf32>, %b: tensor<2xi32>) {
  // expected-error @below {{expects the ids to be [T, 2], but it is [2]}}
  %0 = moe.get_rows %a, %b : (tensor<?x8x1xf32>, tensor<2xi32>) -> tensor<?x2x1xf32>
  return
}

// -----

func.func @f(%a: tensor<8xf32>, %b: tensor<2xi32>) {
  // expected-error @below {{expects a table}}
  %0 = moe.get_rows %a, %b : (tensor<8xf32>, tensor<2xi32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%a: tensor<?x8x4xf32>, %b: tensor<?x3x4xf32>, %c: tensor<?x2xi32>) {
  // expected-error @below {{expects the rows to be [T, 2, 4], but it is [T, 3, 4]}}
  %0 = moe.set_rows %a, %b, %c : (tensor<?x8x4xf32>, tensor<?x3x4xf32>, tensor<?x2xi32>) -> tensor<?x8x4xf32>
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>) {
  // expected-error @below {{expects the result to be [T, 8], but it is [T, 2]}}
  %0 = moe.argsort desc %x : tensor<?x8xf32> -> tensor<?x2xi32>
  return
}

// -----

func.func @f(%x: tensor<?xf32>) {
  // expected-error @below {{cannot work along T}}
  %0 = moe.soft_max %x : tensor<?xf32>
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>) {
  // expected-error @below {{expects the result to be [T, 1], but it is [T]}}
  %0 = moe.sum_rows %x : tensor<?x8xf32> -> tensor<?xf32>
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>) {
  // expected-error @below {{expects an epsilon of zero or more}}
  %0 = moe.rms_norm %x epsilon -1.0 : tensor<?x8xf32>
  return
}
