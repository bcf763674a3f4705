#ifndef MOE_DIALECT_MOE_TRANSFORMS_PASSES_TD
#define MOE_DIALECT_MOE_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

class Moe_Pass<string name> : Pass<name, "::mlir::func::FuncOp">;

def Moe_RemarksOption : Option<"remarks", "remarks", "bool", "true",
                               "Say why a near miss does not fuse">;

def SimplifyPass : Moe_Pass<"moe-simplify"> {
  let summary = "Give each change of layout one spelling";
  let description = [{
    Turns `cont` and dense views into reshapes, joins chains of reshapes, and
    drops a `repeat` that broadcasting makes needless. No bit changes.
  }];
}

def FuseRoutePass : Moe_Pass<"moe-fuse-route"> {
  let summary = "Fuse each router into moe.route";
  let options = [Moe_RemarksOption];
}

def DropRescalePass : Moe_Pass<"moe-drop-rescale"> {
  let summary = "Drop llama.cpp's guard against f16 overflow";
  let description = [{
    For some models llama.cpp divides each row by a power of two before the down
    projection and multiplies by it afterwards. No kernel here stages
    activations in f16, so both steps can go.
  }];
}

def FuseCombinePass : Moe_Pass<"moe-fuse-combine"> {
  let summary = "Fuse each weighted sum of slots into moe.combine";
  let options = [
    Option<"reassociate", "reassociate", "bool", "false",
           "Also fuse sums in another order, which changes their rounding">,
    Moe_RemarksOption];
}

def FuseAddendsPass : Moe_Pass<"moe-fuse-addends"> {
  let summary = "Fold the additions that follow a moe.combine into it";
}

def FuseMatmulPass : Moe_Pass<"moe-fuse-matmul"> {
  let summary = "Turn each mul_mat_id into a sort and a grouped matmul";
  let options = [Moe_RemarksOption];
}

def FuseSharedPass : Moe_Pass<"moe-fuse-shared"> {
  let summary = "Turn the shared expert's products into dense grouped matmuls";
  let description = [{
    Takes each `mul_mat` of a weight and an input `[T,K]`, except those that
    must stay in f32: a router's, and a gate's with a single row.
  }];
}

def FuseEpiloguePass : Moe_Pass<"moe-fuse-epilogue"> {
  let summary = "Fold biases, scales and activations into grouped matmuls";
  let options = [Moe_RemarksOption];
}

def SliceExpertsPass : Moe_Pass<"moe-slice-experts"> {
  let summary = "Keep a range of the experts, for expert parallelism";
  let description = [{
    Runs after fusion. The router stays whole, and the other experts' slots give
    zeros. What is added to the routed sum, such as the shared expert, stays in
    the slice that starts at expert 0, so the slices' results add up to the
    whole. It is an error if they would not.
  }];
  let options = [
    Option<"begin", "begin", "int64_t", "0", "The first expert to keep">,
    Option<"end", "end", "int64_t", "0", "One past the last expert to keep">];
}

def SetActivationsPass : Moe_Pass<"moe-set-activations"> {
  let summary = "Give a layer's x, router_input and y another float type";
  let options = [
    Option<"type", "type", "std::string", "\"f32\"", "f32, f16 or bf16">];
}

def DecomposePass : Moe_Pass<"moe-decompose"> {
  let summary = "Turn the fused ops back into primitives";
}

def DrawPass : Pass<"moe-draw", "::mlir::ModuleOp"> {
  let summary = "Draw the graph, in Graphviz's language";
  let options = [
    Option<"file", "file", "std::string", "\"-\"",
           "Where to write the drawing; - is standard output">];
}

#endif // MOE_DIALECT_MOE_TRANSFORMS_PASSES_TD
