module attributes {moe.architecture = "llama"} {
  func.func @graph(%arg0: tensor<?xi32> {moe.name = "inp_tokens"}, %arg1: tensor<?xi32> {moe.name = "leaf_5"}, %arg2: tensor<8xi64> {moe.name = "leaf_8"}, %arg3: tensor<256x128xf16> {moe.name = "cache_k_l0"}, %arg4: tensor<8xi64> {moe.name = "leaf_10"}, %arg5: tensor<256x128xf16> {moe.name = "cache_v_l0"}, %arg6: tensor<?x256xf32> {moe.name = "attn_inp_kq_mask"}, %arg7: tensor<256x128xf16> {moe.name = "cache_k_l1"}, %arg8: tensor<256x128xf16> {moe.name = "cache_v_l1"}, %arg9: tensor<?xi32> {moe.name = "leaf_27"}) -> (tensor<?x128xf32> {moe.name = "result_norm"}, tensor<?x32xf32> {moe.name = "result_output"}) {
    %0 = moe.weight "token_embd.weight" : tensor<32x128xf32>
    %1 = moe.get_rows %0, %arg0 {moe.name = "embd"} : (tensor<32x128xf32>, tensor<?xi32>) -> tensor<?x128xf32>
    %2 = moe.rms_norm %1 epsilon 9.99999997E-7 {moe.name = "norm-0"} : tensor<?x128xf32>
    %3 = moe.weight "blk.0.attn_norm.weight" : tensor<128xf32>
    %4 = moe.mul %2, %3 {moe.name = "attn_norm-0"} : (tensor<?x128xf32>, tensor<128xf32>) -> tensor<?x128xf32>
    %5 = moe.weight "blk.0.attn_q.weight" : tensor<128x128xf32>
    %6 = moe.mul_mat %5, %4 {moe.name = "Qcur-0"} : (tensor<128x128xf32>, tensor<?x128xf32>) -> tensor<?x128xf32>
    %7 = moe.reshape %6 {moe.name = "Qcur-0"} : tensor<?x128xf32> -> tensor<?x4x32xf32>
    %8 = moe.opaque "rope"(%7, %arg1) {moe.name = "Qcur-0"} : (tensor<?x4x32xf32>, tensor<?xi32>) -> tensor<?x4x32xf32>
    %9 = moe.weight "blk.0.attn_v.weight" : tensor<128x128xf32>
    %10 = moe.mul_mat %9, %4 {moe.name = "Vcur-0"} : (tensor<128x128xf32>, tensor<?x128xf32>) -> tensor<?x128xf32>
    %11 = moe.reshape %10 {moe.name = "Vcur-0"} : tensor<?x128xf32> -> tensor<?x4x32xf32>
    %12 = moe.weight "blk.0.attn_k.weight" : tensor<128x128xf32>
    %13 = moe.mul_mat %12, %4 {moe.name = "Kcur-0"} : (tensor<128x128xf32>, tensor<?x128xf32>) -> tensor<?x128xf32>
    %14 = moe.reshape %13 {moe.name = "Kcur-0"} : tensor<?x128xf32> -> tensor<?x4x32xf32>
    %15 = moe.opaque "rope"(%14, %arg1) {moe.name = "Kcur-0"} : (tensor<?x4x32xf32>, tensor<?xi32>) -> tensor<?x4x32xf32>
    %16 = moe.view %15 offset 0 strides [512, 4] {moe.name = "Kcur-0 (view)"} : tensor<?x4x32xf32> -> tensor<?x128xf32>
    %17 = moe.opaque "set_rows"(%16, %arg2, %arg3) {moe.in_place, moe.name = "cache_k_l0 (view)"} : (tensor<?x128xf32>, tensor<8xi64>, tensor<256x128xf16>) -> tensor<256x128xf16>
    %18 = moe.view %11 offset 0 strides [512, 4] {moe.name = "Vcur-0 (view)"} : tensor<?x4x32xf32> -> tensor<?x128xf32>
    %19 = moe.opaque "set_rows"(%18, %arg4, %arg5) {moe.in_place, moe.name = "cache_v_l0 (view)"} : (tensor<?x128xf32>, tensor<8xi64>, tensor<256x128xf16>) -> tensor<256x128xf16>
    %20 = moe.view %8 offset 0 strides [512, 128, 4] {moe.name = "Qcur-0 (view)"} : tensor<?x4x32xf32> -> tensor<?x4x32xf32>
    %21 = moe.opaque "permute"(%20) {moe.name = "Qcur-0 (view) (permuted)"} : (tensor<?x4x32xf32>) -> tensor<4x8x32xf32>
    %22 = moe.opaque "view"(%17) {moe.name = "cache_k_l0 (view)"} : (tensor<256x128xf16>) -> tensor<256x4x32xf16>
    %23 = moe.opaque "permute"(%22) {moe.name = "cache_k_l0 (view) (permuted)"} : (tensor<256x4x32xf16>) -> tensor<4x256x32xf16>
    %24 = moe.opaque "view"(%19) {moe.name = "cache_v_l0 (view)"} : (tensor<256x128xf16>) -> tensor<256x4x32xf16>
    %25 = moe.opaque "permute"(%24) {moe.name = "cache_v_l0 (view) (permuted)"} : (tensor<256x4x32xf16>) -> tensor<4x256x32xf16>
    %26 = moe.opaque "cpy"(%arg6) {moe.name = "attn_inp_kq_mask (copy)"} : (tensor<?x256xf32>) -> tensor<?x256xf16>
    %27 = moe.opaque "flash_attn_ext"(%21, %23, %25, %26) {moe.name = "__fattn__-0"} : (tensor<4x8x32xf32>, tensor<4x256x32xf16>, tensor<4x256x32xf16>, tensor<?x256xf16>) -> tensor<?x4x32xf32>
    %28 = moe.reshape %27 {moe.name = "kqv_out-0"} : tensor<?x4x32xf32> -> tensor<?x128xf32>
    %29 = moe.weight "blk.0.attn_output.weight" : tensor<128x128xf32>
    %30 = moe.mul_mat %29, %28 {moe.name = "attn_out-0"} : (tensor<128x128xf32>, tensor<?x128xf32>) -> tensor<?x128xf32>
    %31 = moe.add %30, %1 {moe.name = "ffn_inp-0"} : tensor<?x128xf32>
    %32 = moe.rms_norm %31 epsilon 9.99999997E-7 {moe.name = "norm-0"} : tensor<?x128xf32>
    %33 = moe.weight "blk.0.ffn_norm.weight" : tensor<128xf32>
    %34 = moe.mul %32, %33 {moe.name = "ffn_norm-0"} : (tensor<?x128xf32>, tensor<128xf32>) -> tensor<?x128xf32>
    %35 = moe.weight "blk.0.ffn_gate_inp.weight" : tensor<8x128xf32>
    %36 = moe.mul_mat %35, %34 {moe.name = "ffn_moe_logits-0"} : (tensor<8x128xf32>, tensor<?x128xf32>) -> tensor<?x8xf32>
    %37 = moe.soft_max %36 {moe.name = "ffn_moe_probs-0"} : tensor<?x8xf32>
    %38 = moe.reshape %37 {moe.name = "ffn_moe_probs-0 (reshaped)"} : tensor<?x8xf32> -> tensor<?x8x1xf32>
    %39 = moe.argsort desc %37 {moe.name = "ffn_moe_argsort-0"} : tensor<?x8xf32> -> tensor<?x8xi32>
    %40 = moe.view %39 offset 0 strides [32, 4] {moe.name = "ffn_moe_topk-0"} : tensor<?x8xi32> -> tensor<?x3xi32>
    %41 = moe.get_rows %38, %40 {moe.name = "ffn_moe_weights-0"} : (tensor<?x8x1xf32>, tensor<?x3xi32>) -> tensor<?x3x1xf32>
    %42 = moe.reshape %41 {moe.name = "ffn_moe_weights-0 (reshaped)"} : tensor<?x3x1xf32> -> tensor<?x3xf32>
    %43 = moe.sum_rows %42 {moe.name = "ffn_moe_weights_sum-0"} : tensor<?x3xf32> -> tensor<?x1xf32>
    %44 = moe.clamp %43 min 6.10351563E-5 max 0x7F800000 {moe.in_place, moe.name = "ffn_moe_weights_sum_clamped-0"} : tensor<?x1xf32>
    %45 = moe.div %42, %44 {moe.name = "ffn_moe_weights_norm-0"} : (tensor<?x3xf32>, tensor<?x1xf32>) -> tensor<?x3xf32>
    %46 = moe.reshape %45 {moe.name = "ffn_moe_weights_norm-0 (reshaped)"} : tensor<?x3xf32> -> tensor<?x3x1xf32>
    %47 = moe.reshape %34 {moe.name = "ffn_norm-0 (reshaped)"} : tensor<?x128xf32> -> tensor<?x1x128xf32>
    %48 = moe.weight "blk.0.ffn_gate_exps.weight" : tensor<8x64x128x!moe.quant<q8_0>>
    %49 = moe.mul_mat_id %48, %47, %40 {moe.name = "ffn_moe_gate-0"} : (tensor<8x64x128x!moe.quant<q8_0>>, tensor<?x1x128xf32>, tensor<?x3xi32>) -> tensor<?x3x64xf32>
    %50 = moe.weight "blk.0.ffn_up_exps.weight" : tensor<8x64x128x!moe.quant<q8_0>>
    %51 = moe.mul_mat_id %50, %47, %40 {moe.name = "ffn_moe_up-0"} : (tensor<8x64x128x!moe.quant<q8_0>>, tensor<?x1x128xf32>, tensor<?x3xi32>) -> tensor<?x3x64xf32>
    %52 = moe.glu swiglu %49, %51 {moe.name = "ffn_moe_swiglu-0"} : tensor<?x3x64xf32>
    %53 = moe.weight "blk.0.ffn_down_exps.weight" : tensor<8x128x64x!moe.quant<q8_0>>
    %54 = moe.mul_mat_id %53, %52, %40 {moe.name = "ffn_moe_down-0"} : (tensor<8x128x64x!moe.quant<q8_0>>, tensor<?x3x64xf32>, tensor<?x3xi32>) -> tensor<?x3x128xf32>
    %55 = moe.mul %54, %46 {moe.name = "ffn_moe_weighted-0"} : (tensor<?x3x128xf32>, tensor<?x3x1xf32>) -> tensor<?x3x128xf32>
    %56 = moe.view %55 offset 0 strides [1536, 4] {moe.name = "ffn_moe_weighted-0 (view)"} : tensor<?x3x128xf32> -> tensor<?x128xf32>
    %57 = moe.view %55 offset 512 strides [1536, 4] {moe.name = "ffn_moe_weighted-0 (view)"} : tensor<?x3x128xf32> -> tensor<?x128xf32>
    %58 = moe.view %55 offset 1024 strides [1536, 4] {moe.name = "ffn_moe_weighted-0 (view)"} : tensor<?x3x128xf32> -> tensor<?x128xf32>
    %59 = moe.add %56, %57 {moe.name = "node_48"} : tensor<?x128xf32>
    %60 = moe.add %59, %58 {moe.name = "ffn_moe_out-0"} : tensor<?x128xf32>
    %61 = moe.add %60, %31 {moe.name = "l_out-0"} : tensor<?x128xf32>
    %62 = moe.rms_norm %61 epsilon 9.99999997E-7 {moe.name = "norm-1"} : tensor<?x128xf32>
    %63 = moe.weight "blk.1.attn_norm.weight" : tensor<128xf32>
    %64 = moe.mul %62, %63 {moe.name = "attn_norm-1"} : (tensor<?x128xf32>, tensor<128xf32>) -> tensor<?x128xf32>
    %65 = moe.weight "blk.1.attn_q.weight" : tensor<128x128xf32>
    %66 = moe.mul_mat %65, %64 {moe.name = "Qcur-1"} : (tensor<128x128xf32>, tensor<?x128xf32>) -> tensor<?x128xf32>
    %67 = moe.reshape %66 {moe.name = "Qcur-1"} : tensor<?x128xf32> -> tensor<?x4x32xf32>
    %68 = moe.opaque "rope"(%67, %arg1) {moe.name = "Qcur-1"} : (tensor<?x4x32xf32>, tensor<?xi32>) -> tensor<?x4x32xf32>
    %69 = moe.weight "blk.1.attn_v.weight" : tensor<128x128xf32>
    %70 = moe.mul_mat %69, %64 {moe.name = "Vcur-1"} : (tensor<128x128xf32>, tensor<?x128xf32>) -> tensor<?x128xf32>
    %71 = moe.reshape %70 {moe.name = "Vcur-1"} : tensor<?x128xf32> -> tensor<?x4x32xf32>
    %72 = moe.weight "blk.1.attn_k.weight" : tensor<128x128xf32>
    %73 = moe.mul_mat %72, %64 {moe.name = "Kcur-1"} : (tensor<128x128xf32>, tensor<?x128xf32>) -> tensor<?x128xf32>
    %74 = moe.reshape %73 {moe.name = "Kcur-1"} : tensor<?x128xf32> -> tensor<?x4x32xf32>
    %75 = moe.opaque "rope"(%74, %arg1) {moe.name = "Kcur-1"} : (tensor<?x4x32xf32>, tensor<?xi32>) -> tensor<?x4x32xf32>
    %76 = moe.view %75 offset 0 strides [512, 4] {moe.name = "Kcur-1 (view)"} : tensor<?x4x32xf32> -> tensor<?x128xf32>
    %77 = moe.opaque "set_rows"(%76, %arg2, %arg7) {moe.in_place, moe.name = "cache_k_l1 (view)"} : (tensor<?x128xf32>, tensor<8xi64>, tensor<256x128xf16>) -> tensor<256x128xf16>
    %78 = moe.view %71 offset 0 strides [512, 4] {moe.name = "Vcur-1 (view)"} : tensor<?x4x32xf32> -> tensor<?x128xf32>
    %79 = moe.opaque "set_rows"(%78, %arg4, %arg8) {moe.in_place, moe.name = "cache_v_l1 (view)"} : (tensor<?x128xf32>, tensor<8xi64>, tensor<256x128xf16>) -> tensor<256x128xf16>
    %80 = moe.view %68 offset 0 strides [512, 128, 4] {moe.name = "Qcur-1 (view)"} : tensor<?x4x32xf32> -> tensor<?x4x32xf32>
    %81 = moe.opaque "permute"(%80) {moe.name = "Qcur-1 (view) (permuted)"} : (tensor<?x4x32xf32>) -> tensor<4x8x32xf32>
    %82 = moe.opaque "view"(%77) {moe.name = "cache_k_l1 (view)"} : (tensor<256x128xf16>) -> tensor<256x4x32xf16>
    %83 = moe.opaque "permute"(%82) {moe.name = "cache_k_l1 (view) (permuted)"} : (tensor<256x4x32xf16>) -> tensor<4x256x32xf16>
    %84 = moe.opaque "view"(%79) {moe.name = "cache_v_l1 (view)"} : (tensor<256x128xf16>) -> tensor<256x4x32xf16>
    %85 = moe.opaque "permute"(%84) {moe.name = "cache_v_l1 (view) (permuted)"} : (tensor<256x4x32xf16>) -> tensor<4x256x32xf16>
    %86 = moe.opaque "flash_attn_ext"(%81, %83, %85, %26) {moe.name = "__fattn__-1"} : (tensor<4x8x32xf32>, tensor<4x256x32xf16>, tensor<4x256x32xf16>, tensor<?x256xf16>) -> tensor<?x4x32xf32>
    %87 = moe.reshape %86 {moe.name = "kqv_out-1"} : tensor<?x4x32xf32> -> tensor<?x128xf32>
    %88 = moe.weight "blk.1.attn_output.weight" : tensor<128x128xf32>
    %89 = moe.mul_mat %88, %87 {moe.name = "attn_out-1"} : (tensor<128x128xf32>, tensor<?x128xf32>) -> tensor<?x128xf32>
    %90 = moe.get_rows %89, %arg9 {moe.name = "node_74"} : (tensor<?x128xf32>, tensor<?xi32>) -> tensor<?x128xf32>
    %91 = moe.get_rows %61, %arg9 {moe.name = "node_75"} : (tensor<?x128xf32>, tensor<?xi32>) -> tensor<?x128xf32>
    %92 = moe.add %90, %91 {moe.name = "ffn_inp-1"} : tensor<?x128xf32>
    %93 = moe.rms_norm %92 epsilon 9.99999997E-7 {moe.name = "norm-1"} : tensor<?x128xf32>
    %94 = moe.weight "blk.1.ffn_norm.weight" : tensor<128xf32>
    %95 = moe.mul %93, %94 {moe.name = "ffn_norm-1"} : (tensor<?x128xf32>, tensor<128xf32>) -> tensor<?x128xf32>
    %96 = moe.weight "blk.1.ffn_gate_inp.weight" : tensor<8x128xf32>
    %97 = moe.mul_mat %96, %95 {moe.name = "ffn_moe_logits-1"} : (tensor<8x128xf32>, tensor<?x128xf32>) -> tensor<?x8xf32>
    %98 = moe.soft_max %97 {moe.name = "ffn_moe_probs-1"} : tensor<?x8xf32>
    %99 = moe.reshape %98 {moe.name = "ffn_moe_probs-1 (reshaped)"} : tensor<?x8xf32> -> tensor<?x8x1xf32>
    %100 = moe.argsort desc %98 {moe.name = "ffn_moe_argsort-1"} : tensor<?x8xf32> -> tensor<?x8xi32>
    %101 = moe.view %100 offset 0 strides [32, 4] {moe.name = "ffn_moe_topk-1"} : tensor<?x8xi32> -> tensor<?x3xi32>
    %102 = moe.get_rows %99, %101 {moe.name = "ffn_moe_weights-1"} : (tensor<?x8x1xf32>, tensor<?x3xi32>) -> tensor<?x3x1xf32>
    %103 = moe.reshape %102 {moe.name = "ffn_moe_weights-1 (reshaped)"} : tensor<?x3x1xf32> -> tensor<?x3xf32>
    %104 = moe.sum_rows %103 {moe.name = "ffn_moe_weights_sum-1"} : tensor<?x3xf32> -> tensor<?x1xf32>
    %105 = moe.clamp %104 min 6.10351563E-5 max 0x7F800000 {moe.in_place, moe.name = "ffn_moe_weights_sum_clamped-1"} : tensor<?x1xf32>
    %106 = moe.div %103, %105 {moe.name = "ffn_moe_weights_norm-1"} : (tensor<?x3xf32>, tensor<?x1xf32>) -> tensor<?x3xf32>
    %107 = moe.reshape %106 {moe.name = "ffn_moe_weights_norm-1 (reshaped)"} : tensor<?x3xf32> -> tensor<?x3x1xf32>
    %108 = moe.reshape %95 {moe.name = "ffn_norm-1 (reshaped)"} : tensor<?x128xf32> -> tensor<?x1x128xf32>
    %109 = moe.weight "blk.1.ffn_gate_exps.weight" : tensor<8x64x128x!moe.quant<q8_0>>
    %110 = moe.mul_mat_id %109, %108, %101 {moe.name = "ffn_moe_gate-1"} : (tensor<8x64x128x!moe.quant<q8_0>>, tensor<?x1x128xf32>, tensor<?x3xi32>) -> tensor<?x3x64xf32>
    %111 = moe.weight "blk.1.ffn_up_exps.weight" : tensor<8x64x128x!moe.quant<q8_0>>
    %112 = moe.mul_mat_id %111, %108, %101 {moe.name = "ffn_moe_up-1"} : (tensor<8x64x128x!moe.quant<q8_0>>, tensor<?x1x128xf32>, tensor<?x3xi32>) -> tensor<?x3x64xf32>
    %113 = moe.glu swiglu %110, %112 {moe.name = "ffn_moe_swiglu-1"} : tensor<?x3x64xf32>
    %114 = moe.weight "blk.1.ffn_down_exps.weight" : tensor<8x128x64x!moe.quant<q8_0>>
    %115 = moe.mul_mat_id %114, %113, %101 {moe.name = "ffn_moe_down-1"} : (tensor<8x128x64x!moe.quant<q8_0>>, tensor<?x3x64xf32>, tensor<?x3xi32>) -> tensor<?x3x128xf32>
    %116 = moe.mul %115, %107 {moe.name = "ffn_moe_weighted-1"} : (tensor<?x3x128xf32>, tensor<?x3x1xf32>) -> tensor<?x3x128xf32>
    %117 = moe.view %116 offset 0 strides [1536, 4] {moe.name = "ffn_moe_weighted-1 (view)"} : tensor<?x3x128xf32> -> tensor<?x128xf32>
    %118 = moe.view %116 offset 512 strides [1536, 4] {moe.name = "ffn_moe_weighted-1 (view)"} : tensor<?x3x128xf32> -> tensor<?x128xf32>
    %119 = moe.view %116 offset 1024 strides [1536, 4] {moe.name = "ffn_moe_weighted-1 (view)"} : tensor<?x3x128xf32> -> tensor<?x128xf32>
    %120 = moe.add %117, %118 {moe.name = "node_99"} : tensor<?x128xf32>
    %121 = moe.add %120, %119 {moe.name = "ffn_moe_out-1"} : tensor<?x128xf32>
    %122 = moe.add %121, %92 {moe.name = "l_out-1"} : tensor<?x128xf32>
    %123 = moe.rms_norm %122 epsilon 9.99999997E-7 {moe.name = "norm"} : tensor<?x128xf32>
    %124 = moe.weight "output_norm.weight" : tensor<128xf32>
    %125 = moe.mul %123, %124 {moe.name = "result_norm"} : (tensor<?x128xf32>, tensor<128xf32>) -> tensor<?x128xf32>
    %126 = moe.weight "output.weight" : tensor<32x128xf32>
    %127 = moe.mul_mat %126, %125 {moe.name = "result_output"} : (tensor<32x128xf32>, tensor<?x128xf32>) -> tensor<?x32xf32>
    return %125, %127 : tensor<?x128xf32>, tensor<?x32xf32>
  }
}
