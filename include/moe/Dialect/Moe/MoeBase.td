// The `moe` dialect, its types and its enums.

#ifndef MOE_DIALECT_MOE_MOEBASE_TD
#define MOE_DIALECT_MOE_MOEBASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Moe_Dialect : Dialect {
  let name = "moe";
  let cppNamespace = "::moe";
  let summary = "Mixture-of-Experts blocks, as ggml's primitives and fused";
  let description = [{
    Every op computes a pure value. Tensors are row-major, slowest dimension
    first. Only a leading dimension may be dynamic, and it is always the
    function's token count T.

    A slot whose id is invalid is *empty*: `moe.mul_mat_id` and
    `moe.grouped_matmul` give it a row of zeros. An op that turns zero into zero
    leaves it empty whatever its other operands hold, so a routing weight of NaN
    or infinity does not reach the sum.

    | Attribute | On | Meaning |
    |---|---|---|
    | `moe.architecture` | the module | The model's architecture |
    | `moe.source` | the module | The settings and tensors of the imported blocks, by which an artifact refuses another model |
    | `moe.layer` | a function | The block's index in the model |
    | `moe.tokens` | a function with static ports | The one value of T inside it |
    | `moe.name` | a port or an op | Its name |
    | `moe.unfused` | an op | Why a fusion left it, until that is reported |
    | `moe.target` | the module | A `#moe.target` |
    | `moe.max_tokens` | the module | The longest batch |
    | `moe.layouts` | a grouped matmul | For each weight a `#moe.tiles`, `#moe.strips` or `#moe.file_layout` |
    | `moe.schedule` | a product or a router | A `#moe.schedule` |
    | `moe.variant_ends` | a function | Token counts that end a variant of the plan, besides those of its schedules |
  }];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  let extraClassDeclaration = "private: void addDecisions();";
}

def Moe_QuantType : TypeDef<Moe_Dialect, "Quant"> {
  let mnemonic = "quant";
  let summary = "an element of a block-quantised weight";
  let description = [{
    Holds ggml's name for the format, in lower case. A row of such a tensor is
    a whole number of the format's blocks.

    ```mlir
    %w = moe.weight "w" : tensor<8x32x256x!moe.quant<q4_k>>
    ```
  }];
  let parameters = (ins StringRefParameter<>:$format_name);
  let assemblyFormat = "`<` custom<Keyword>($format_name) `>`";
}

def Moe_GroupsType : TypeDef<Moe_Dialect, "Groups"> {
  let mnemonic = "groups";
  let summary = "(token, slot) pairs, grouped by expert";
  let description = [{
    The result of `moe.sort`, spelled `!moe.groups`. Its layout is the target's.
  }];
}

def Moe_IsTokenMajor : CPred<"::moe::isTokenMajor($_self)">;

class Moe_TensorOf<list<Type> elements>
    : RankedTensorOf<elements, [Moe_IsTokenMajor],
                     "tensor (rank 1 to 4, not empty, only its first "
                     "dimension dynamic)">;

def Moe_Floats : Moe_TensorOf<[F32]>;
def Moe_Ids : Moe_TensorOf<[I32]>;
def Moe_Data : Moe_TensorOf<[F32, I32]>;
def Moe_Matrix : Moe_TensorOf<[F32, F16, BF16, Moe_QuantType]>;
def Moe_FloatsOrScalar : AnyTypeOf<[F32, Moe_Floats]>;

class Moe_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::moe";
}

def Moe_GluKind : Moe_Enum<"GluKind", "gated activation", [
  I32EnumAttrCase<"SwiGlu", 0, "swiglu">,
  I32EnumAttrCase<"GeGlu", 1, "geglu">,
  I32EnumAttrCase<"GeGluErf", 2, "geglu_erf">,
  I32EnumAttrCase<"ReGlu", 3, "reglu">,
  I32EnumAttrCase<"SwiGluOai", 4, "swiglu_oai">,
  I32EnumAttrCase<"SwiGluClamp", 5, "swiglu_clamp">]>;

def Moe_SortOrder : Moe_Enum<"SortOrder", "sort order", [
  I32EnumAttrCase<"Ascending", 0, "asc">,
  I32EnumAttrCase<"Descending", 1, "desc">]>;

def Moe_Gating : Moe_Enum<"Gating", "how logits become scores", [
  I32EnumAttrCase<"Softmax", 0, "softmax">,
  I32EnumAttrCase<"Sigmoid", 1, "sigmoid">,
  I32EnumAttrCase<"SqrtSoftplus", 2, "sqrt_softplus">,
  I32EnumAttrCase<"TopKSoftmax", 3, "topk_softmax">]>;

def Moe_Normalization : Moe_Enum<"Normalization", "what guards a divisor", [
  I32EnumAttrCase<"None", 0, "none">,
  I32EnumAttrCase<"Clamp", 1, "clamp">,
  I32EnumAttrCase<"Add", 2, "add">]>;

def Moe_ExtraKind : Moe_Enum<"ExtraKind", "what indexes an epilogue operand", [
  I32EnumAttrCase<"ExpertColumn", 0, "expert_column">,
  I32EnumAttrCase<"Expert", 1, "expert">,
  I32EnumAttrCase<"Slot", 2, "slot">,
  I32EnumAttrCase<"Token", 3, "token">,
  I32EnumAttrCase<"Column", 4, "column">]>;

class Moe_Op<string mnemonic, list<Trait> traits = []>
    : Op<Moe_Dialect, mnemonic, !listconcat([Pure], traits)>;

#endif // MOE_DIALECT_MOE_MOEBASE_TD
