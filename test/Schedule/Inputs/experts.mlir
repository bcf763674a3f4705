!x = tensor<?x256xf32>
!row = tensor<?x1x256xf32>
!ids = tensor<?x2xi32>
!factors = tensor<?x2xf32>
!slots = tensor<?x2x256xf32>
!router = tensor<64x256xf32>
!up = tensor<64x256x256x!moe.quant<q4_k>>
!down = tensor<64x256x256xbf16>

func.func @layer(%x: !x) -> !x {
  %router = moe.weight "router" : !router
  %up = moe.weight "up" : !up
  %down = moe.weight "down" : !down
  %ids, %factors = moe.route softmax top 2 %x router %router
      : (!x, !router) -> (!ids, !factors)
  %groups = moe.sort %ids experts 64 : !ids
  %row = moe.reshape %x : !x -> !row
  %hidden = moe.grouped_matmul %row, [%up] rows [0] by %groups {}
      : (!row, !up, !moe.groups) -> !slots {
  ^bb0(%sum: f32):
    moe.yield %sum
  }
  %slots = moe.grouped_matmul %hidden, [%down] rows [0] by %groups
      : (!slots, !down, !moe.groups) -> !slots {
  ^bb0(%sum: f32):
    moe.yield %sum
  }
  %y = moe.combine %slots times(%factors) : (!slots, !factors) -> !x
  return %y : !x
}
