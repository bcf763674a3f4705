// The ops that fusion makes. Their values are in (token, slot) order, and T is
// always dynamic; storage order and precision are left to the lowering.

#ifndef MOE_DIALECT_MOE_FUSEDOPS_TD
#define MOE_DIALECT_MOE_FUSEDOPS_TD

include "moe/Dialect/Moe/MoeBase.td"

def Moe_RouteOp : Moe_Op<"route", [AttrSizedOperandSegments]> {
  let summary = "chooses each token's experts and weighs them";
  let description = [{
    For each token, in f32:

    1. The logits are `router * input`, or `input` without a router, plus
       `logit_bias`. The router is `[E,H]`, and biases are `[E]`.
    2. The scores are the `gating` of the logits; with `topk_softmax`, the
       logits themselves.
    3. The keys are the scores, or the logits with `rank_logits`, plus
       `selection_bias`.
    4. With several `groups`, each is ranked by the sum of its two best keys,
       and keys outside the best `groups_used` become minus infinity.
    5. The ids are those of the `k` best keys, best first, in `moe.argsort`'s
       order. `given_ids` replaces steps 3 to 5.
    6. The weights are the ids' scores, or zero for an id outside `[0,E)`; with
       `topk_softmax`, the softmax of those.
    7. `normalization` divides them by `max(sum, epsilon)` or `sum + epsilon`.
       Last, they are multiplied by `scale`.

    ```mlir
    %ids, %weights = moe.route sigmoid top 8 %x router %w selection_bias %b
        groups 8 use 4 normalize clamp epsilon 6.10351563E-5 scale 2.5
        : (tensor<?x64xf32>, tensor<256x64xf32>, tensor<256xf32>)
        -> (tensor<?x8xi32>, tensor<?x8xf32>)
    ```
  }];
  let arguments = (ins
    Moe_Floats:$input, Optional<Moe_Matrix>:$router,
    Optional<Moe_Floats>:$logit_bias, Optional<Moe_Floats>:$selection_bias,
    Optional<Moe_Ids>:$given_ids,
    I64Attr:$k, Moe_Gating:$gating, UnitAttr:$rank_logits,
    DefaultValuedOptionalAttr<I64Attr, "1">:$groups,
    DefaultValuedOptionalAttr<I64Attr, "1">:$groups_used,
    DefaultValuedAttr<Moe_Normalization,
                      "::moe::Normalization::None">:$normalization,
    DefaultValuedOptionalAttr<F32Attr, "0.0F">:$epsilon,
    DefaultValuedOptionalAttr<F32Attr, "1.0F">:$scale);
  let results = (outs Moe_Ids:$ids, Moe_Floats:$weights);
  let builders = [OpBuilder<(ins "const ::moe::RouteSpec &":$spec)>];
  let assemblyFormat = [{
    $gating `top` $k $input
    oilist(`router` $router | `logit_bias` $logit_bias
         | `selection_bias` $selection_bias | `given_ids` $given_ids
         | `rank_logits` $rank_logits | `groups` $groups | `use` $groups_used
         | `normalize` $normalization | `epsilon` $epsilon | `scale` $scale)
    attr-dict `:` functional-type(operands, results)
  }];
  let extraClassDeclaration = [{
    int64_t getNumExperts();
    /// The operands and attributes as plain values.
    RouteSpec getSpec();
  }];
  let hasVerifier = 1;
}

def Moe_SortOp : Moe_Op<"sort"> {
  let summary = "groups (token, slot) pairs by expert";
  let description = [{
    A stable sort of ids `[T,k]`. A pair's expert is its id less `first_expert`.
    If that is outside `[0,experts)`, the id is invalid and the pair is in no
    group.

    ```mlir
    %groups = moe.sort %ids experts 128 : tensor<?x8xi32>
    %last = moe.sort %ids experts 32 from 96 : tensor<?x8xi32>
    ```
  }];
  let arguments = (ins Moe_Ids:$ids, I64Attr:$experts,
                       DefaultValuedAttr<I64Attr, "0">:$first_expert);
  let results = (outs Moe_GroupsType:$groups);
  let assemblyFormat = [{
    $ids `experts` $experts (`from` $first_expert^)? attr-dict `:` type($ids)
  }];
  let extraClassDeclaration = [{
    int64_t getNumSlots() { return getIds().getType().getDimSize(1); }
  }];
  let hasVerifier = 1;
}

def Moe_SortTablesOp : Moe_Op<"sort_tables"> {
  let summary = "the permutations and counts behind a sort";
  let description = [{
    Pair `(t, j)` has the number `t * k + j`. `order` maps a sorted row to its
    pair, and holds -1 past the last row. `position` maps a pair to its sorted
    row, or to -1 if its id is invalid. `counts` has each expert's rows.

    ```mlir
    %order, %position, %counts = moe.sort_tables %groups
        : tensor<?x8xi32>, tensor<?x8xi32>, tensor<128xi32>
    ```
  }];
  let arguments = (ins Moe_GroupsType:$groups);
  let results = (outs Moe_Ids:$order, Moe_Ids:$position, Moe_Ids:$counts);
  let assemblyFormat = "$groups attr-dict `:` type(results)";
  let extraClassDeclaration = [{
    SortOp getSort() { return getGroups().getDefiningOp<SortOp>(); }
  }];
  let hasVerifier = 1;
}

def Moe_GroupedMatmulOp : Moe_Op<"grouped_matmul",
    [AttrSizedOperandSegments, IsolatedFromAbove]> {
  let summary = "one or two products by each slot's expert, and an epilogue";
  let description = [{
    The input is `[T,1,K]` or `[T,k,K]`, each weight is `[E,R,K]`, and the
    result is `[T,k,N]`. Column n of accumulator i is the product with row
    `row_offsets[i] + n` of weight i, so a merged gate and up is one weight
    given twice. A row whose id is invalid is zero, whatever the epilogue.
    Without groups the op is dense: `[T,K]` and `[R,K]` give `[T,N]`. A target
    may round the input and the result to fewer bits than f32 has.

    The epilogue takes the accumulators, then one element of each extra operand.
    The operand's kind says which; it may have more dimensions of size 1.

    | Kind | Shape | In the dense form |
    |---|---|---|
    | `expert_column` | `[E,N]` | no |
    | `expert` | `[E]` | no |
    | `slot` | `[T,k]` | no |
    | `token` | `[T]` | yes |
    | `column` | `[N]` | yes |

    ```mlir
    %h = moe.grouped_matmul %x, [%gate_up, %gate_up] rows [0, 32] by %groups
        with(expert %scale)
        : (tensor<?x1x64xf32>, tensor<8x64x64xf16>, tensor<8x64x64xf16>,
           !moe.groups, tensor<8xf32>) -> tensor<?x2x32xf32> {
    ^bb0(%gate: f32, %up: f32, %s: f32):
      %0 = moe.glu swiglu %gate, %up : f32
      %1 = moe.mul %0, %s : f32
      moe.yield %1
    }
    ```
  }];
  let arguments = (ins
    Moe_Floats:$input, Variadic<Moe_Matrix>:$weights,
    Optional<Moe_GroupsType>:$groups, Variadic<Moe_Floats>:$extras,
    DenseI64ArrayAttr:$row_offsets,
    TypedArrayAttrBase<Moe_ExtraKind, "kinds of operands">:$extra_kinds);
  let results = (outs Moe_Floats:$result);
  let regions = (region SizedRegion<1>:$epilogue);
  let builders = [
    // Makes the epilogue's block and arguments; the caller fills it.
    OpBuilder<(ins "::mlir::Value":$input, "::mlir::ValueRange":$weights,
                   "::llvm::ArrayRef<int64_t>":$rowOffsets, "int64_t":$columns,
                   "::mlir::Value":$groups,
                   CArg<"::llvm::ArrayRef<::moe::Extra>", "{}">:$extras)>];
  let assemblyFormat = [{
    $input `,` `[` $weights `]` `rows` $row_offsets (`by` $groups^)? ``
    custom<Extras>($extras, $extra_kinds) attr-dict `:`
    functional-type(operands, results) $epilogue
  }];
  let extraClassDeclaration = [{
    bool isDense() { return !getGroups(); }
    /// Null in the dense form.
    SortOp getSort();
    /// N and K.
    int64_t getNumColumns() { return getType().getShape().back(); }
    int64_t getDepth() { return getInput().getType().getShape().back(); }
    ExtraKind getExtraKind(unsigned index);
  }];
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
}

def Moe_YieldOp : Moe_Op<"yield", [Terminator, HasParent<"GroupedMatmulOp">]> {
  let summary = "ends an epilogue with the element to store";
  let description = [{
    The last op in the region of a `moe.grouped_matmul`. Its operand becomes one
    element of the result.

    ```mlir
    moe.yield %value
    ```
  }];
  let arguments = (ins F32:$value);
  let assemblyFormat = "$value attr-dict";
}

def Moe_CombineOp : Moe_Op<"combine", [AttrSizedOperandSegments]> {
  let summary = "the weighted sum of each token's slots";
  let description = [{
    Multiplies each row of the source, `[T,k,W]`, by each factor, `[T,k]`, in
    turn. Then adds the slots from left to right, starting from the first and
    not from zero, and then each addend, `[T,W]`. Every step rounds to f32, so
    the result has the bits of the unfused graph. An empty slot adds zero,
    whatever its factors.

    A source `[T,W]` is a single slot. That is how a dense matmul's result is
    added to another's.

    ```mlir
    %y = moe.combine %experts times(%weights) plus(%shared)
        : (tensor<?x8x64xf32>, tensor<?x8xf32>, tensor<?x64xf32>)
        -> tensor<?x64xf32>
    ```
  }];
  let arguments = (ins Moe_Floats:$source, Variadic<Moe_Floats>:$factors,
                       Variadic<Moe_Floats>:$addends);
  let results = (outs Moe_Floats:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$source, "::mlir::ValueRange":$factors,
                   CArg<"::mlir::ValueRange", "{}">:$addends)>];
  let assemblyFormat = [{
    $source (`times` `(` $factors^ `)`)? (`plus` `(` $addends^ `)`)? attr-dict
    `:` functional-type(operands, results)
  }];
  let extraClassDeclaration = [{
    int64_t getNumSlots() {
      return getStaticElements(getSource().getType()) / getWidth();
    }
    int64_t getWidth() { return getSource().getType().getShape().back(); }
  }];
  let hasVerifier = 1;
}

#endif // MOE_DIALECT_MOE_FUSEDOPS_TD
