// Primitives that compute each element on its own. They also take scalars, so
// epilogues are made of the same ops.

#ifndef MOE_DIALECT_MOE_ELEMENTWISEOPS_TD
#define MOE_DIALECT_MOE_ELEMENTWISEOPS_TD

include "moe/Dialect/Moe/MoeBase.td"

def Moe_Elementwise : NativeOpTrait<"Elementwise"> {
  let cppNamespace = "::moe";
}

class Moe_UnaryOp<string mnemonic, string what, string formula = "">
    : Moe_Op<mnemonic, [Moe_Elementwise, AllTypesMatch<["input", "result"]>]> {
  let summary = what;
  let description = "Computes `" # formula # "` for each element x.\n\n" #
                    "```mlir\n%y = moe." # mnemonic #
                    " %x : tensor<?x64xf32>\n```";
  let arguments = (ins Moe_FloatsOrScalar:$input);
  let results = (outs Moe_FloatsOrScalar:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}

def Moe_AbsOp : Moe_UnaryOp<"abs", "the absolute value", "|x|">;
def Moe_CeilOp : Moe_UnaryOp<"ceil", "rounds up to an integer", "ceil(x)">;
def Moe_ExpOp : Moe_UnaryOp<"exp", "the exponential", "exp(x)">;
def Moe_GeluOp : Moe_UnaryOp<"gelu", "GELU, approximated with tanh",
    "x/2 * (1 + tanh(sqrt(2/pi) * x * (1 + 0.044715 * x * x)))">;
def Moe_GeluErfOp
    : Moe_UnaryOp<"gelu_erf", "exact GELU", "x/2 * (1 + erf(x / sqrt(2)))">;
def Moe_LogOp : Moe_UnaryOp<"log", "the natural logarithm", "ln(x)">;
def Moe_ReluOp : Moe_UnaryOp<"relu", "the rectifier, ReLU", "x < 0 ? 0 : x">;
def Moe_SigmoidOp
    : Moe_UnaryOp<"sigmoid", "the logistic function", "1 / (1 + exp(-x))">;
def Moe_SiluOp
    : Moe_UnaryOp<"silu", "SiLU, also called swish", "x / (1 + exp(-x))">;
def Moe_SoftplusOp : Moe_UnaryOp<"softplus", "the smooth rectifier",
    "x > 20 ? x : log1p(exp(x))">;
def Moe_SqrOp : Moe_UnaryOp<"sqr", "the square", "x * x">;
def Moe_SqrtOp : Moe_UnaryOp<"sqrt", "the square root", "sqrt(x)">;
def Moe_TanhOp : Moe_UnaryOp<"tanh", "the hyperbolic tangent", "tanh(x)">;

def Moe_ScaleOp : Moe_UnaryOp<"scale", "scales and shifts by constants"> {
  let description = [{
    Computes `x * scale + bias` for each element x. A bias of zero is not added.

    ```mlir
    %y = moe.scale %x by 2.5 plus 1.0 : tensor<?x8xf32>
    ```
  }];
  let arguments = (ins Moe_FloatsOrScalar:$input, F32Attr:$scale,
                       DefaultValuedOptionalAttr<F32Attr, "0.0F">:$bias);
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "float":$scale,
                                 CArg<"float", "0">:$bias)>];
  let assemblyFormat = [{
    $input `by` $scale (`plus` $bias^)? attr-dict `:` type($input)
  }];
}

def Moe_ClampOp : Moe_UnaryOp<"clamp", "limits each element to a range"> {
  let description = [{
    Computes `x < min ? min : x > max ? max : x`, which keeps NaN. MLIR spells
    infinity as its bits, `0x7F800000`.

    ```mlir
    %y = moe.clamp %x min -7.0 max 7.0 : tensor<?x8xf32>
    ```
  }];
  let arguments = (ins Moe_FloatsOrScalar:$input, F32Attr:$min, F32Attr:$max);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$input, "float":$min, "float":$max)>];
  let assemblyFormat = [{
    $input `min` $min `max` $max attr-dict `:` type($input)
  }];
  let hasVerifier = 1;
}

def Moe_FillOp : Moe_UnaryOp<"fill", "a tensor of one constant"> {
  let description = [{
    Has its operand's shape, and `value` in every element.

    ```mlir
    %y = moe.fill %x with 0xFF800000 : tensor<?x8x32xf32>
    ```
  }];
  let arguments = (ins Moe_FloatsOrScalar:$input, F32Attr:$value);
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "float":$value)>];
  let assemblyFormat = "$input `with` $value attr-dict `:` type($input)";
}

class Moe_BinaryOp<string mnemonic, string what, string formula>
    : Moe_Op<mnemonic, [Moe_Elementwise]> {
  let summary = what;
  let description = [{
    Computes `}] # formula # [{`. Either operand may be smaller than the result:
    shapes align at their last dimension, and an operand repeats along each
    dimension that is a multiple of its own.

    ```mlir
    %y = moe.}] # mnemonic # [{ %a, %b : tensor<?x64xf32>
    %z = moe.}] # mnemonic # [{ %y, %c
        : (tensor<?x64xf32>, tensor<64xf32>) -> tensor<?x64xf32>
    ```
  }];
  let arguments = (ins Moe_FloatsOrScalar:$lhs, Moe_FloatsOrScalar:$rhs);
  let results = (outs Moe_FloatsOrScalar:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$lhs, "::mlir::Value":$rhs), [{
    build($_builder, $_state, getBroadcastType(lhs.getType(), rhs.getType()),
          lhs, rhs);
  }]>];
  let assemblyFormat = [{
    $lhs `,` $rhs attr-dict `:`
    custom<BinaryTypes>(type($lhs), type($rhs), type($result))
  }];
}

def Moe_AddOp : Moe_BinaryOp<"add", "adds two tensors", "lhs + rhs">;
def Moe_SubOp : Moe_BinaryOp<"sub", "subtracts two tensors", "lhs - rhs">;
def Moe_MulOp : Moe_BinaryOp<"mul", "multiplies two tensors", "lhs * rhs">;
def Moe_DivOp : Moe_BinaryOp<"div", "divides two tensors", "lhs / rhs">;

def Moe_GluOp : Moe_Op<"glu", [Moe_Elementwise,
                               AllTypesMatch<["gate", "up", "result"]>]> {
  let summary = "a gated activation";
  let description = [{
    With `g = min(gate, limit)` and `u = clamp(up, -limit, limit)`:

    | Kind | Result |
    |---|---|
    | `swiglu`, `geglu`, `geglu_erf`, `reglu` | `f(gate) * up` with f `silu`, `gelu`, `gelu_erf`, `relu` |
    | `swiglu_clamp` | `silu(g) * u` |
    | `swiglu_oai` | `g / (1 + exp(-alpha * g)) * (u + 1)` |

    ggml's form with one operand is this op on two views.

    ```mlir
    %h = moe.glu swiglu %gate, %up : tensor<?x8x768xf32>
    %i = moe.glu swiglu_oai %gate, %up alpha 1.702 limit 7.0
        : tensor<?x8x768xf32>
    ```
  }];
  let arguments = (ins Moe_GluKind:$kind, Moe_FloatsOrScalar:$gate,
                       Moe_FloatsOrScalar:$up, OptionalAttr<F32Attr>:$alpha,
                       OptionalAttr<F32Attr>:$limit);
  let results = (outs Moe_FloatsOrScalar:$result);
  let builders = [
    // Drops the parameters that `kind` does not have.
    OpBuilder<(ins "::moe::GluKind":$kind, "::mlir::Value":$gate,
                   "::mlir::Value":$up, CArg<"float", "0">:$alpha,
                   CArg<"float", "0">:$limit)>];
  let assemblyFormat = [{
    $kind $gate `,` $up (`alpha` $alpha^)? (`limit` $limit^)? attr-dict `:`
    type($gate)
  }];
  let hasVerifier = 1;
}

#endif // MOE_DIALECT_MOE_ELEMENTWISEOPS_TD
