// RUN: moe-opt %s --moe-fuse-route --moe-report-unfused --verify-diagnostics | FileCheck %s

!x = tensor<?x16xf32>
!scores = tensor<?x8xf32>
!table = tensor<?x8x1xf32>
!order = tensor<?x8xi32>
!ids = tensor<?x2xi32>
!chosen = tensor<?x2x1xf32>
!weights = tensor<?x2xf32>
!sum = tensor<?x1xf32>
!bias = tensor<8xf32>

// CHECK-LABEL: @softmax_renormalised
// CHECK-NEXT: moe.weight
// CHECK-NEXT: %ids, %weights = moe.route softmax top 2 %arg0 router %0 normalize clamp epsilon 6.10351563E-5 :
// CHECK-NEXT: return %ids, %weights
func.func @softmax_renormalised(%x: !x) -> (!ids, !weights) {
  %router = moe.weight "router" : tensor<8x16xf32>
  %logits = moe.mul_mat %router, %x : (tensor<8x16xf32>, !x) -> !scores
  %scores = moe.soft_max %logits : !scores
  %order = moe.argsort desc %scores : !scores -> !order
  %ids = moe.view %order offset 0 strides [32, 4] : !order -> !ids
  %table = moe.reshape %scores : !scores -> !table
  %chosen = moe.get_rows %table, %ids : (!table, !ids) -> !chosen
  %flat = moe.reshape %chosen : !chosen -> !weights
  %sum = moe.sum_rows %flat : !weights -> !sum
  %safe = moe.clamp %sum min 6.103515625e-5 max 0x7F800000 : !sum
  %weights = moe.div %flat, %safe : (!weights, !sum) -> !weights
  return %ids, %weights : !ids, !weights
}

// CHECK-LABEL: @softmax_after_top_k
// CHECK-NEXT: moe.route topk_softmax top 2 %arg0 logit_bias %arg1 :
// CHECK-NEXT: return
func.func @softmax_after_top_k(%raw: !scores, %bias: !bias) -> !weights {
  %logits = moe.add %bias, %raw : (!bias, !scores) -> !scores
  %order = moe.argsort desc %logits : !scores -> !order
  %ids = moe.view %order offset 0 strides [32, 4] : !order -> !ids
  %table = moe.reshape %logits : !scores -> !table
  %chosen = moe.get_rows %table, %ids : (!table, !ids) -> !chosen
  %flat = moe.reshape %chosen : !chosen -> !weights
  %weights = moe.soft_max %flat : !weights
  return %weights : !weights
}

// CHECK-LABEL: @sigmoid_after_top_k
// CHECK-NEXT: moe.route sigmoid top 2 %arg0 rank_logits :
func.func @sigmoid_after_top_k(%logits: !scores) -> !chosen {
  %order = moe.argsort desc %logits : !scores -> !order
  %ids = moe.view %order offset 0 strides [32, 4] : !order -> !ids
  %table = moe.reshape %logits : !scores -> !table
  %chosen = moe.get_rows %table, %ids : (!table, !ids) -> !chosen
  %weights = moe.sigmoid %chosen : !chosen
  return %weights : !chosen
}

// CHECK-LABEL: @given_ids
// CHECK-NEXT: moe.route sqrt_softplus top 2 %arg0 given_ids %arg1 scale 1.500000e+00 :
func.func @given_ids(%logits: !scores, %ids: !ids) -> !chosen {
  %soft = moe.softplus %logits : !scores
  %scores = moe.sqrt %soft : !scores
  %table = moe.reshape %scores : !scores -> !table
  %chosen = moe.get_rows %table, %ids : (!table, !ids) -> !chosen
  %weights = moe.scale %chosen by 1.5 : !chosen
  return %weights : !chosen
}

// CHECK-LABEL: @logits_are_an_output
// CHECK: %[[LOGITS:.*]] = moe.mul_mat
// CHECK-NEXT: moe.route sigmoid top 2 %[[LOGITS]] selection_bias %arg1 :
func.func @logits_are_an_output(%x: !x, %bias: !bias) -> (!chosen, !scores) {
  %router = moe.weight "router" : tensor<8x16xf32>
  // expected-remark @below {{the logits have a user besides the router}}
  %logits = moe.mul_mat %router, %x : (tensor<8x16xf32>, !x) -> !scores
  %scores = moe.sigmoid %logits : !scores
  %keys = moe.add %scores, %bias : (!scores, !bias) -> !scores
  %order = moe.argsort desc %keys : !scores -> !order
  %ids = moe.view %order offset 0 strides [32, 4] : !order -> !ids
  %table = moe.reshape %scores : !scores -> !table
  %chosen = moe.get_rows %table, %ids : (!table, !ids) -> !chosen
  return %chosen, %logits : !chosen, !scores
}

// CHECK-LABEL: @sum_has_an_upper_bound
// CHECK-NEXT: moe.route softmax top 2 %arg0 given_ids %arg1 :
// CHECK: moe.div
func.func @sum_has_an_upper_bound(%logits: !scores, %ids: !ids) -> !weights {
  %scores = moe.soft_max %logits : !scores
  %table = moe.reshape %scores : !scores -> !table
  %chosen = moe.get_rows %table, %ids : (!table, !ids) -> !chosen
  %flat = moe.reshape %chosen : !chosen -> !weights
  // expected-remark @below {{the sum of the weights must only divide them}}
  %sum = moe.sum_rows %flat : !weights -> !sum
  %safe = moe.clamp %sum min 0.1 max 0.5 : !sum
  %weights = moe.div %flat, %safe : (!weights, !sum) -> !weights
  return %weights : !weights
}

// CHECK-LABEL: @skips_the_best
// CHECK-NOT: moe.route
func.func @skips_the_best(%logits: !scores) -> !chosen {
  %scores = moe.soft_max %logits : !scores
  %order = moe.argsort desc %scores : !scores -> !order
  %ids = moe.view %order offset 4 strides [32, 4] : !order -> !ids
  %table = moe.reshape %scores : !scores -> !table
  // expected-remark @below {{the ids must be the first columns of a descending argsort of each token's 8 keys}}
  %chosen = moe.get_rows %table, %ids : (!table, !ids) -> !chosen
  return %chosen : !chosen
}

// CHECK-LABEL: @ranks_other_keys
// CHECK-NOT: moe.route
func.func @ranks_other_keys(%logits: !scores, %keys: !scores) -> !chosen {
  %scores = moe.soft_max %logits : !scores
  %order = moe.argsort desc %keys : !scores -> !order
  %ids = moe.view %order offset 0 strides [32, 4] : !order -> !ids
  %table = moe.reshape %scores : !scores -> !table
  // expected-remark @below {{experts must be ranked by the scores that weigh them}}
  %chosen = moe.get_rows %table, %ids : (!table, !ids) -> !chosen
  return %chosen : !chosen
}

// CHECK-LABEL: @softmax_over_half_rows
// CHECK-NOT: moe.route
func.func @softmax_over_half_rows(%logits: tensor<?x2x4xf32>) -> !chosen {
  %halves = moe.soft_max %logits : tensor<?x2x4xf32>
  %scores = moe.reshape %halves : tensor<?x2x4xf32> -> !scores
  %order = moe.argsort desc %scores : !scores -> !order
  %ids = moe.view %order offset 0 strides [32, 4] : !order -> !ids
  %table = moe.reshape %scores : !scores -> !table
  // expected-remark @below {{the scores must come from softmax, sigmoid or sqrt(softplus)}}
  %chosen = moe.get_rows %table, %ids : (!table, !ids) -> !chosen
  return %chosen : !chosen
}
