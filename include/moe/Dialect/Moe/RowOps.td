// Primitives that work on rows: products, reductions and look-ups.

#ifndef MOE_DIALECT_MOE_ROWOPS_TD
#define MOE_DIALECT_MOE_ROWOPS_TD

include "moe/Dialect/Moe/MoeBase.td"

class Moe_RowOp<string mnemonic, list<Trait> traits = []>
    : Moe_Op<mnemonic, traits> {
  let assemblyFormat = [{
    operands attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Moe_MulMatOp : Moe_RowOp<"mul_mat"> {
  let summary = "multiplies each row by a matrix";
  let description = [{
    A weight `[N,K]` and an input `[...,K]` give `[...,N]`. A weight `[K]` is
    one row. The product is computed in f32.

    ```mlir
    %logits = moe.mul_mat %router, %x
        : (tensor<128x2048xf32>, tensor<?x2048xf32>) -> tensor<?x128xf32>
    ```
  }];
  let arguments = (ins Moe_Matrix:$weight, Moe_Floats:$input);
  let results = (outs Moe_Floats:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$weight, "::mlir::Value":$input)>];
}

def Moe_MulMatIdOp : Moe_RowOp<"mul_mat_id"> {
  let summary = "multiplies each slot's row by its expert's matrix";
  let description = [{
    A weight `[E,N,K]`, an input `[T,1,K]` or `[T,k,K]` and ids `[T,k]` give
    `[T,k,N]`. An id outside `[0,E)` gives an empty slot: a row of zeros.

    ```mlir
    %up = moe.mul_mat_id %w, %x, %ids
        : (tensor<8x32x64xf16>, tensor<?x1x64xf32>, tensor<?x2xi32>)
        -> tensor<?x2x32xf32>
    ```
  }];
  let arguments = (ins Moe_Matrix:$weight, Moe_Floats:$input, Moe_Ids:$ids);
  let results = (outs Moe_Floats:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$weight,
                                 "::mlir::Value":$input, "::mlir::Value":$ids)>];
}

def Moe_AddIdOp : Moe_RowOp<"add_id", [AllTypesMatch<["input", "result"]>]> {
  let summary = "adds its expert's bias to each slot's row";
  let description = [{
    Takes an input `[T,k,N]`, a bias `[E,N]` and ids `[T,k]`. An id outside
    `[0,E)` adds nothing.

    ```mlir
    %y = moe.add_id %up, %bias, %ids
        : (tensor<?x2x32xf32>, tensor<8x32xf32>, tensor<?x2xi32>)
        -> tensor<?x2x32xf32>
    ```
  }];
  let arguments = (ins Moe_Floats:$input, Moe_Floats:$bias, Moe_Ids:$ids);
  let results = (outs Moe_Floats:$result);
}

def Moe_GetRowsOp : Moe_RowOp<"get_rows"> {
  let summary = "gathers rows";
  let description = [{
    A source `[...,R,C]` and ids `[...,n]` with the same leading dimensions give
    `[...,n,C]`. A source `[R,C]` serves ids of any shape. An id outside `[0,R)`
    gives zeros.

    ```mlir
    %weights = moe.get_rows %probs, %ids
        : (tensor<?x8x1xf32>, tensor<?x2xi32>) -> tensor<?x2x1xf32>
    ```
  }];
  let arguments = (ins Moe_Data:$source, Moe_Ids:$ids);
  let results = (outs Moe_Data:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$source, "::mlir::Value":$ids)>];
}

def Moe_SetRowsOp : Moe_RowOp<"set_rows", [AllTypesMatch<["dest", "result"]>]> {
  let summary = "replaces rows";
  let description = [{
    Gives `dest`, `[...,R,C]`, with the rows that ids `[...,n]` name taken from
    `rows`, `[...,n,C]`. An id outside `[0,R)` is ignored, and of equal ids the
    last wins.

    ```mlir
    %y = moe.set_rows %masked, %kept, %ids
        : (tensor<?x8x32xf32>, tensor<?x4x32xf32>, tensor<?x4xi32>)
        -> tensor<?x8x32xf32>
    ```
  }];
  let arguments = (ins Moe_Floats:$dest, Moe_Floats:$rows, Moe_Ids:$ids);
  let results = (outs Moe_Floats:$result);
}

def Moe_ArgsortOp : Moe_RowOp<"argsort"> {
  let summary = "the indices that sort each row";
  let description = [{
    The sort is stable, and NaN comes last in either order.

    ```mlir
    %order = moe.argsort desc %probs : tensor<?x8xf32> -> tensor<?x8xi32>
    ```
  }];
  let arguments = (ins Moe_Floats:$input, Moe_SortOrder:$order);
  let results = (outs Moe_Ids:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$input,
                   CArg<"::moe::SortOrder", "SortOrder::Descending">:$order)>];
  let assemblyFormat = [{
    $order $input attr-dict `:` type($input) `->` type($result)
  }];
}

def Moe_RotateOp
    : Moe_RowOp<"rotate", [AllTypesMatch<["input", "result"]>]> {
  let summary = "its input, in the basis of rotated weights";
  let description = [{
    TQ3_1S and TQ4_1S store an orthogonal transform of each 32 weights. This op
    changes no value, but stores its rows under that same transform, so that a
    product can use such weights as they are. Only those products may use it.
    `--moe-assign-layouts` adds it.

    ```mlir
    %rotated = moe.rotate %x : tensor<?x64xf32>
    ```
  }];
  let arguments = (ins Moe_Floats:$input);
  let results = (outs Moe_Floats:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}

def Moe_SoftMaxOp
    : Moe_RowOp<"soft_max", [AllTypesMatch<["input", "result"]>]> {
  let summary = "the softmax of each row";
  let description = [{
    Computes `exp(x - max(x)) / sum(exp(x - max(x)))`.

    ```mlir
    %probs = moe.soft_max %logits : tensor<?x8xf32>
    ```
  }];
  let arguments = (ins Moe_Floats:$input);
  let results = (outs Moe_Floats:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}

def Moe_RmsNormOp
    : Moe_RowOp<"rms_norm", [AllTypesMatch<["input", "result"]>]> {
  let summary = "normalises each row";
  let description = [{
    Computes `x / sqrt(mean(x * x) + epsilon)`.

    ```mlir
    %y = moe.rms_norm %x epsilon 1.0e-6 : tensor<?x64xf32>
    ```
  }];
  let arguments = (ins Moe_Floats:$input, F32Attr:$epsilon);
  let results = (outs Moe_Floats:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "float":$epsilon)>];
  let assemblyFormat = "$input `epsilon` $epsilon attr-dict `:` type($input)";
}

class Moe_ReduceRowsOp<string mnemonic> : Moe_RowOp<mnemonic> {
  let arguments = (ins Moe_Floats:$input);
  let results = (outs Moe_Floats:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input), [{
    build($_builder, $_state, getTypeWithWidth(input, 1), input);
  }]>];
}

def Moe_SumRowsOp : Moe_ReduceRowsOp<"sum_rows"> {
  let summary = "the sum of each row";
  let description = [{
    Adds each row's elements from left to right. The last dimension becomes 1.

    ```mlir
    %sum = moe.sum_rows %weights : tensor<?x8xf32> -> tensor<?x1xf32>
    ```
  }];
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
}

def Moe_Pool1dOp : Moe_ReduceRowsOp<"pool_1d"> {
  let summary = "the maximum of each row";
  let description = [{
    The one form of ggml's pooling that expert blocks use. It passes over NaN;
    a row of nothing else gives minus infinity.

    ```mlir
    %max = moe.pool_1d max %x : tensor<?x8x64xf32> -> tensor<?x8x1xf32>
    ```
  }];
  let assemblyFormat = [{
    `max` $input attr-dict `:` type($input) `->` type($result)
  }];
}

#endif // MOE_DIALECT_MOE_ROWOPS_TD
