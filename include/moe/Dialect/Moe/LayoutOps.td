// Primitives that name or rearrange data.

#ifndef MOE_DIALECT_MOE_LAYOUTOPS_TD
#define MOE_DIALECT_MOE_LAYOUTOPS_TD

include "moe/Dialect/Moe/MoeBase.td"

def Moe_WeightOp : Moe_Op<"weight"> {
  let summary = "a tensor of the model";
  let description = [{
    Names a tensor that is bound when the artifact is loaded. With `slice`, the
    tensor has `source_experts` in its first dimension, and the weight is those
    from `first_expert` on. With `column_major`, the experts' floats of shape
    `[E, N, K]` will be given as `[E, K, N]`, which changes no value.

    ```mlir
    %up = moe.weight "blk.0.ffn_up_exps.weight"
        : tensor<128x768x2048x!moe.quant<q4_k>>
    %last = moe.weight "blk.0.ffn_up_exps.weight" slice 96 of 128
        : tensor<32x768x2048x!moe.quant<q4_k>>
    %down = moe.weight "down_proj" column_major : tensor<128x2048x768xbf16>
    ```
  }];
  let arguments = (ins StrAttr:$name, OptionalAttr<I64Attr>:$first_expert,
                       OptionalAttr<I64Attr>:$source_experts,
                       UnitAttr:$column_major);
  let results = (outs Moe_TensorOf<[F32, F16, BF16, I32, Moe_QuantType]>:$result);
  let builders = [
    OpBuilder<(ins "::llvm::StringRef":$name, "::llvm::ArrayRef<int64_t>":$shape,
                   "const ::moe::Format &":$format)>,
    OpBuilder<(ins "::mlir::Type":$type, "::llvm::StringRef":$name), [{
      build($_builder, $_state, type, name, nullptr, nullptr);
    }]>];
  let assemblyFormat = [{
    $name (`slice` $first_expert^ `of` $source_experts)?
    (`column_major` $column_major^)? attr-dict `:` type($result)
  }];
  let extraClassDeclaration = [{
    /// The shape of the model's tensor, of which this may be a slice.
    ::llvm::SmallVector<int64_t> getSourceShape();
  }];
  let hasVerifier = 1;
}

def Moe_OpaqueOp : Op<Moe_Dialect, "opaque"> {
  let summary = "a captured op that is not part of an expert block";
  let description = [{
    Stands for the ggml op `kind`. It may have effects, so no pass moves or
    removes it, and it cannot be compiled.

    ```mlir
    %y = moe.opaque "rope"(%q, %positions)
        : (tensor<?x8x64xf32>, tensor<?xi32>) -> tensor<?x8x64xf32>
    ```
  }];
  let arguments = (ins StrAttr:$kind, Variadic<AnyRankedTensor>:$inputs);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $kind `` `(` $inputs `)` attr-dict `:` functional-type(operands, results)
  }];
}

def Moe_ViewOp : Moe_Op<"view"> {
  let summary = "a strided selection of elements";
  let description = [{
    Element `(i, j, ...)` is at byte `offset + i * strides[0] + j * strides[1] +
    ...` of the source, taken as dense. It must be in bounds for every T.

    ```mlir
    %slot1 = moe.view %experts offset 256 strides [2048, 4]
        : tensor<?x8x64xf32> -> tensor<?x64xf32>
    ```
  }];
  let arguments = (ins Moe_Data:$source, I64Attr:$offset,
                       DenseI64ArrayAttr:$strides);
  let results = (outs Moe_Data:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$source, "::llvm::ArrayRef<int64_t>":$shape,
                   "int64_t":$offset, "::llvm::ArrayRef<int64_t>":$strides)>];
  let assemblyFormat = [{
    $source `offset` $offset `strides` $strides attr-dict `:` type($source)
    `->` type($result)
  }];
  let hasVerifier = 1;
}

class Moe_ShapeOp<string mnemonic> : Moe_Op<mnemonic> {
  let arguments = (ins Moe_Data:$source);
  let results = (outs Moe_Data:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$source,
                   "::llvm::ArrayRef<int64_t>":$shape), [{
      build($_builder, $_state, getTensorType(source).clone(shape), source);
    }]>];
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def Moe_ReshapeOp : Moe_ShapeOp<"reshape"> {
  let summary = "the same elements in another shape";
  let description = [{
    The elements keep their row-major order. Both shapes have T, or neither.

    ```mlir
    %y = moe.reshape %x : tensor<?x64xf32> -> tensor<?x1x64xf32>
    ```
  }];
}

def Moe_ContOp : Moe_ShapeOp<"cont"> {
  let summary = "ggml's dense copy";
  let description = [{
    Values have no layout, so this means the same as `moe.reshape`.

    ```mlir
    %y = moe.cont %x : tensor<?x64xf32> -> tensor<?x64xf32>
    ```
  }];
}

def Moe_TokenCastOp : Moe_Op<"token_cast",
    [AllElementTypesMatch<["source", "result"]>]> {
  let summary = "reshapes between a static shape and one with T";
  let description = [{
    In a function whose `moe.tokens` fixes T, gives a static tensor's elements a
    shape with T, or the reverse. This is how a graph with a fixed token count
    keeps its ports while the ops between them fuse. It moves no data.

    ```mlir
    func.func @f(%x: tensor<1x4x64xf32>) -> tensor<4x64xf32>
        attributes {moe.tokens = 4} {
      %rows = moe.token_cast %x : tensor<1x4x64xf32> -> tensor<?x64xf32>
      %y = moe.token_cast %rows : tensor<?x64xf32> -> tensor<4x64xf32>
      return %y : tensor<4x64xf32>
    }
    ```
  }];
  let arguments = (ins Moe_TensorOf<[F32, F16, BF16, I32]>:$source);
  let results = (outs Moe_TensorOf<[F32, F16, BF16, I32]>:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def Moe_RepeatOp : Moe_ShapeOp<"repeat"> {
  let summary = "tiles a tensor";
  let description = [{
    Shapes align at their last dimension, and each index is taken modulo the
    source's size. A size of 1 may repeat to T.

    ```mlir
    %y = moe.repeat %x : tensor<1x128x1xf32> -> tensor<?x128x1xf32>
    ```
  }];
}

def Moe_CpyOp : Moe_Op<"cpy", [AllShapesMatch<["source", "result"]>]> {
  let summary = "converts between f32 and i32";
  let description = [{
    Conversion to i32 rounds towards zero and saturates; NaN becomes 0.

    ```mlir
    %y = moe.cpy %ids : tensor<?x8xi32> -> tensor<?x8xf32>
    ```
  }];
  let arguments = (ins Moe_Data:$source);
  let results = (outs Moe_Data:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
}

def Moe_CastOp : Moe_Op<"cast", [AllShapesMatch<["source", "result"]>]> {
  let summary = "converts an argument or a result of 16-bit floats";
  let description = [{
    Widens an f16 or bf16 argument of the function to f32, or narrows an f32
    value that is only returned, rounding to the nearest even.

    ```mlir
    %wide = moe.cast %x : tensor<?x64xbf16> -> tensor<?x64xf32>
    ```
  }];
  let arguments = (ins Moe_TensorOf<[F32, F16, BF16]>:$source);
  let results = (outs Moe_TensorOf<[F32, F16, BF16]>:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

#endif // MOE_DIALECT_MOE_LAYOUTOPS_TD
