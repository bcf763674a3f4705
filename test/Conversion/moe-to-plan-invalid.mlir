// RUN: moe-opt %s --moe-to-plan=max-tokens=1000000000 --split-input-file --verify-diagnostics

func.func @opaque(%x: tensor<?xf32>) -> tensor<?xf32> {
  // expected-error @below {{the opaque op 'rope' cannot be compiled}}
  %0 = moe.opaque "rope"(%x) : (tensor<?xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

func.func @foreign(%x: tensor<?xf32>) -> tensor<?xf32> {
  // expected-error @below {{'arith.negf' cannot be compiled}}
  %0 = arith.negf %x : tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

// expected-error @below {{arguments and results must be f32, f16, bf16 or i32 tensors}}
func.func @doubles(%x: tensor<?xf64>) -> tensor<?xf64> {
  return %x : tensor<?xf64>
}

// -----

// expected-error @below {{must have one block that returns at least one result}}
func.func private @declaration(tensor<?xf32>) -> tensor<?xf32>

// -----

// expected-error @below {{is too large at 1000000000 tokens}}
func.func @too_many_pairs(%ids: tensor<?x8xi32>) -> tensor<?x8xi32> {
  return %ids : tensor<?x8xi32>
}

// -----

func.func @a(%x: tensor<?xf32>) -> tensor<?xf32> attributes {moe.layer = 1} {
  return %x : tensor<?xf32>
}
// expected-error @below {{two functions are layer 1}}
func.func @b(%x: tensor<?xf32>) -> tensor<?xf32> attributes {moe.layer = 1} {
  return %x : tensor<?xf32>
}

// -----

// expected-error @below {{there is no function to compile}}
module {}

// -----

func.func @router(%x: tensor<?x4097xf32>) -> tensor<?x1xi32> {
  // expected-error @below {{moe.route has 4097 experts or slots, and the limit is 4096}}
  %ids, %weights = moe.route softmax top 1 %x
      : (tensor<?x4097xf32>) -> (tensor<?x1xi32>, tensor<?x1xf32>)
  return %ids : tensor<?x1xi32>
}

// -----

func.func @slots(%x: tensor<?x5000x1xf32>) -> tensor<?x1xf32> {
  // expected-error @below {{moe.combine has 5000 experts or slots}}
  %0 = moe.combine %x : (tensor<?x5000x1xf32>) -> tensor<?x1xf32>
  return %0 : tensor<?x1xf32>
}
