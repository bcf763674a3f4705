// The source of version-1.moe, which moec 0.1.0 compiled for x86-64 with
// --max-tokens 8. Never compile it again: it stands for users' old artifacts.
func.func @layer(%x: tensor<?x4xf32> {moe.name = "x"}) -> (tensor<?x2xf32> {moe.name = "y"}) {
  %w = moe.weight "w" : tensor<2x4xf32>
  %product = moe.mul_mat %w, %x : (tensor<2x4xf32>, tensor<?x4xf32>) -> tensor<?x2xf32>
  %y = moe.add %product, %product : tensor<?x2xf32>
  return %y : tensor<?x2xf32>
}
