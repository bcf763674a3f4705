// RUN: moe-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<4x?xf32>) {
  // expected-error @below {{only its first dimension dynamic}}
  %0 = moe.silu %x : tensor<4x?xf32>
  return
}

// -----

func.func @f(%x: tensor<?x0xf32>) {
  // expected-error @below {{not empty}}
  %0 = moe.silu %x : tensor<?x0xf32>
  return
}

// -----

func.func @f(%x: tensor<4294967296x4294967296xf32>) {
  // expected-error @below {{rank 1 to 4}}
  %0 = moe.silu %x : tensor<4294967296x4294967296xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{cannot depend on T}}
  %0 = moe.weight "w" : tensor<?x8xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{needs the name of a tensor}}
  %0 = moe.weight "" : tensor<8xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{has rows of 96 elements, which do not fill q4_k blocks of 256}}
  %0 = moe.weight "w" : tensor<4x96x!moe.quant<q4_k>>
  return
}

// -----

func.func @f() {
  // expected-error @below {{cannot take 4 experts from expert 5 of 8}}
  %0 = moe.weight "w" slice 5 of 8 : tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>) {
  // expected-error @below {{expects 2 strides, but has 1}}
  %0 = moe.view %x offset 0 strides [32] : tensor<?x8xf32> -> tensor<?x4xf32>
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>) {
  // expected-error @below {{multiples of 4 bytes}}
  %0 = moe.view %x offset 2 strides [32, 4] : tensor<?x8xf32> -> tensor<?x4xf32>
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>) {
  // expected-error @below {{and not negative}}
  %0 = moe.view %x offset 16 strides [32, -4] : tensor<?x8xf32> -> tensor<?x4xf32>
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>) {
  // expected-error @below {{reads past the 32 bytes of its source when T is 1}}
  %0 = moe.view %x offset 20 strides [32, 4] : tensor<?x8xf32> -> tensor<?x4xf32>
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>) {
  // expected-error @below {{reads past the 32 bytes}}
  %0 = moe.view %x offset 0 strides [32, 4611686018427387904] : tensor<?x8xf32> -> tensor<?x5xf32>
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>) {
  // expected-error @below {{steps 36 bytes for each token, but its source grows by 32}}
  %0 = moe.view %x offset 0 strides [36, 4] : tensor<?x8xf32> -> tensor<?x4xf32>
  return
}

// -----

func.func @f(%x: tensor<9x8xf32>) {
  // expected-error @below {{its source grows by 0}}
  %0 = moe.view %x offset 0 strides [32, 4] : tensor<9x8xf32> -> tensor<?x4xf32>
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>) {
  // expected-error @below {{expects a result of 'f32' elements}}
  %0 = moe.view %x offset 0 strides [32, 4] : tensor<?x8xf32> -> tensor<?x4xi32>
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>) {
  // expected-error @below {{changes the number of elements, from [T, 8] to [T, 3, 3]}}
  %0 = moe.reshape %x : tensor<?x8xf32> -> tensor<?x3x3xf32>
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>) {
  // expected-error @below {{changes the number of elements, from [T, 8] to [8]}}
  %0 = moe.cont %x : tensor<?x8xf32> -> tensor<8xf32>
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>) {
  // expected-error @below {{cannot repeat [T, 8] to [T, 12]}}
  %0 = moe.repeat %x : tensor<?x8xf32> -> tensor<?x12xf32>
  return
}

// -----

func.func @f(%x: tensor<2x8xf32>) {
  // expected-error @below {{cannot repeat [2, 8] to [T, 8]}}
  %0 = moe.repeat %x : tensor<2x8xf32> -> tensor<?x8xf32>
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>) {
  // expected-error @below {{converts only between f32 and f16 or bf16}}
  %0 = moe.cast %x : tensor<?x8xf32> -> tensor<?x8xf32>
  return
}

// -----

func.func @f() {
  %w = moe.weight "w" : tensor<8xf16>
  // expected-error @below {{converts only a function's arguments and results}}
  %0 = moe.cast %w : tensor<8xf16> -> tensor<8xf32>
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>) {
  // expected-error @below {{unknown attribute moe.inplace}}
  %0 = moe.silu %x {moe.inplace} : tensor<?x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @below {{needs moe.tokens on its function}}
  %0 = moe.token_cast %x : tensor<4x8xf32> -> tensor<?x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) attributes {moe.tokens = 2} {
  // expected-error @below {{expects [T, 8] to have the elements of [4, 8] when T is 2}}
  %0 = moe.token_cast %x : tensor<4x8xf32> -> tensor<?x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) attributes {moe.tokens = 1} {
  // expected-error @below {{expects one static shape and one with T}}
  %0 = moe.token_cast %x : tensor<4x8xf32> -> tensor<32xf32>
  return
}

// -----

// expected-error @below {{moe.tokens needs static ports}}
func.func @f(%x: tensor<?x8xf32>) attributes {moe.tokens = 4} {
  return
}

// -----

// expected-error @below {{moe.tokens must be an integer from 1 to 2^31-1}}
func.func @f() attributes {moe.tokens = 0} {
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>) {
  // expected-error @below {{moe.name must be a string}}
  %0 = moe.silu %x {moe.name = 3} : tensor<?x8xf32>
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>) {
  // expected-error @below {{moe.layer must be an integer from 0 to 2^31-1, on a function}}
  %0 = moe.silu %x {moe.layer = 3} : tensor<?x8xf32>
  return
}
