#ifndef MOE_DIALECT_MOE_TRANSFORMS_PASSES_TD
#define MOE_DIALECT_MOE_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

class Moe_Pass<string name> : Pass<name, "::mlir::func::FuncOp">;

def LiftTokensPass : Moe_Pass<"moe-lift-tokens"> {
  let summary = "Write a graph's fixed token count as T";
  let description = [{
    Fused ops take their tokens as the dimension T. In a function whose shapes
    are all static, this finds the token count from the expert products, the
    router or the sum of slots, and gives T to each op that treats tokens apart.
    The count goes into `moe.tokens`, and `moe.token_cast` joins those ops to
    the ports and to the other ops, which keep their shapes. No bit changes.

    ```sh
    moe-opt layer.mlir --moe-lift-tokens
    ```
  }];
}

def SimplifyPass : Moe_Pass<"moe-simplify"> {
  let summary = "Give each change of layout one spelling";
  let description = [{
    Turns `cont` and dense views into reshapes, joins chains of reshapes, and
    drops a `repeat` that broadcasting makes needless. Elementwise ops and views
    take the shape of the product or sum that they follow, so no reshape stands
    between them. Slots that are weighted one by one are weighted together. No
    bit changes. The fusions expect `--cse` after it.

    ```sh
    moe-opt layer.mlir --moe-simplify --cse
    ```
  }];
}

def FuseRoutePass : Moe_Pass<"moe-fuse-route"> {
  let summary = "Fuse each router into moe.route";
  let description = [{
    Starts at each `get_rows` of the chosen experts' scores. It follows those
    back through the selection, the gating, a bias and the router's product, and
    on through their normalisation and scale.

    ```sh
    moe-opt layer.mlir --moe-simplify --cse --moe-fuse-route
    ```
  }];
}

def DropRescalePass : Moe_Pass<"moe-drop-rescale"> {
  let summary = "Drop llama.cpp's guard against f16 overflow";
  let description = [{
    For some models llama.cpp divides each row by a power of two before the down
    projection and multiplies by it afterwards. No kernel here overflows in f16,
    so both steps can go.

    ```sh
    moe-opt layer.mlir --moe-simplify --cse --moe-drop-rescale
    ```
  }];
}

def FuseCombinePass : Moe_Pass<"moe-fuse-combine"> {
  let summary = "Fuse each weighted sum of slots into moe.combine";
  let description = [{
    Takes k views that are added from left to right, or the `sum_rows` of the
    transposed slots, and then the factors that multiplied each slot.

    ```sh
    moe-opt layer.mlir --moe-simplify --cse --moe-fuse-combine=reassociate
    ```
  }];
  let options = [
    Option<"reassociate", "reassociate", "bool", "false",
           "Also fuse sums in another order, which changes their rounding">];
}

def FuseMatmulPass : Moe_Pass<"moe-fuse-matmul"> {
  let summary = "Turn each mul_mat_id into a sort and a grouped matmul";
  let description = [{
    Products with the same ids share one `moe.sort`. Their epilogues are empty.

    ```sh
    moe-opt layer.mlir --moe-simplify --cse --moe-fuse-matmul
    ```
  }];
}

def FuseSharedPass : Moe_Pass<"moe-fuse-shared"> {
  let summary = "Turn the shared expert's products into dense grouped matmuls";
  let description = [{
    Takes each `mul_mat` of an input `[T,K]`, except those that must stay in
    f32: a router's, and a gate's with a single row.

    ```sh
    moe-opt layer.mlir --moe-simplify --cse --moe-fuse-shared
    ```
  }];
}

def FuseEpiloguePass : Moe_Pass<"moe-fuse-epilogue"> {
  let summary = "Fold biases, scales and activations into grouped matmuls";
  let description = [{
    Folds the elementwise ops that follow one or two products of the same rows
    into one grouped matmul, up to the last op that leaves no value in between
    with another user. A weight that multiplies the products' input moves to
    their epilogue too.

    ```sh
    moe-opt layer.mlir --moe-simplify --cse --moe-fuse-matmul --moe-fuse-epilogue
    ```
  }];
}

def FuseAddendsPass : Moe_Pass<"moe-fuse-addends"> {
  let summary = "Fold the additions after a sum or a dense matmul into a combine";
  let description = [{
    An addition of whole rows that follows a `moe.combine` becomes its addend.
    One that follows a dense `moe.grouped_matmul` starts a combine of one slot.

    ```sh
    moe-opt layer.mlir --moe-simplify --cse --moe-fuse-combine --moe-fuse-addends
    ```
  }];
}

def ReportUnfusedPass : Moe_Pass<"moe-report-unfused"> {
  let summary = "Say why each primitive that is left did not fuse";
  let description = [{
    A fusion that comes close to taking an op marks it with the reason, as
    `moe.unfused`. This pass reports each group of primitives that feed each
    other, with those reasons or else a general one, and removes the marks.

    ```sh
    moe-opt layer.mlir --moe-fuse-route --moe-report-unfused
    ```
  }];
  let options = [
    Option<"remarks", "remarks", "bool", "true",
           "Emit the remarks; if false, only remove the marks">,
    ListOption<"switchedOff", "switched-off", "std::string",
               "Fusions that did not run, for the remarks to name">];
}

def MaskEmptySlotsPass : Moe_Pass<"moe-mask-empty-slots"> {
  let summary = "Keep the slots of invalid ids zero in ops that did not fuse";
  let description = [{
    A slot whose id is invalid stays zero even if its weight is NaN or infinite,
    but a primitive's kernel does plain arithmetic. Where an id may be invalid
    and such an op is left, this adds the look-up that clears those slots.

    ```sh
    moe-opt layer.mlir --moe-mask-empty-slots
    ```
  }];
}

def SliceExpertsPass : Moe_Pass<"moe-slice-experts"> {
  let summary = "Keep a range of the experts, for expert parallelism";
  let description = [{
    Runs after fusion. The router stays whole, and the other experts' slots give
    zeros. What is added to the routed sum, such as the shared expert, stays in
    the slice that starts at expert 0, so the slices' results add up to the
    whole. It is an error if they would not.

    ```sh
    moe-opt layer.mlir --moe-fuse --moe-slice-experts="begin=0 end=2"
    ```
  }];
  let options = [
    Option<"begin", "begin", "int64_t", "0", "The first expert to keep">,
    Option<"end", "end", "int64_t", "0", "One past the last expert to keep">];
}

def SetActivationsPass : Moe_Pass<"moe-set-activations"> {
  let summary = "Give a layer's x, router_input and y another float type";
  let description = [{
    Changes the type of the f32 ports with those names, and converts each with
    a `moe.cast`. It is an error if the function has none of them.

    ```sh
    moe-opt layer.mlir --moe-set-activations=type=bf16
    ```
  }];
  let options = [
    Option<"type", "type", "std::string", "\"f32\"", "f32, f16 or bf16">];
}

def DecomposePass : Moe_Pass<"moe-decompose"> {
  let summary = "Turn the fused ops back into primitives";
  let description = [{
    Spells each route, grouped matmul and combine as llama.cpp would. Slots with
    invalid ids stay empty. A `moe.sort_tables` has no such spelling, and stays.

    ```sh
    moe-opt layer.mlir --moe-fuse --moe-decompose
    ```
  }];
}

def DrawPass : Pass<"moe-draw", "::mlir::ModuleOp"> {
  let summary = "Draw the graph, in Graphviz's language";
  let description = [{
    Draws each function's ops, with the shape of each value on its edges. Fused
    ops are shaded. The module does not change.

    ```sh
    moe-opt layer.mlir --moe-fuse --moe-draw=file=layer.dot
    ```
  }];
  let options = [
    Option<"file", "file", "std::string", "\"-\"",
           "Where to write the drawing; - is standard output">];
}

#endif // MOE_DIALECT_MOE_TRANSFORMS_PASSES_TD
