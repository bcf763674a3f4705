#ifndef MOE_DIALECT_PLAN_PASSES_TD
#define MOE_DIALECT_PLAN_PASSES_TD

include "mlir/Pass/PassBase.td"

def PlanWorkspacePass : Pass<"plan-workspace", "::mlir::ModuleOp"> {
  let summary = "Give each buffer an offset, and each program a bound";
  let description = [{
    Buffers that are never live together share memory. Offsets and the bound are
    affine in the token count.
  }];
  let options = [
    Option<"alignment", "alignment", "int64_t", "0",
           "Of every offset, in bytes (default: the target's, else 256)">,
    Option<"limit", "limit", "int64_t", "INT64_MAX",
           "Shorten the chunks until the workspace fits in this many bytes">,
  ];
}

def VerifyPlanPass : Pass<"plan-verify", "::mlir::ModuleOp"> {
  let summary = "Prove a planned workspace safe by replaying its launches";
  let description = [{
    Shares no code with the planner. Every read must find the bytes that its
    buffer's writer left, at every token count. A kernel may start while the one
    before it runs, so its body is read too: before `kern.await_predecessor` it
    may write no operand, and read only what that launch cannot write.
  }];
  let options = [
    Option<"alignment", "alignment", "int64_t", "0",
           "That every offset must have (default: the target's, else 16)">,
  ];
}

def ExportLifetimesPass : Pass<"plan-export-lifetimes", "::mlir::ModuleOp"> {
  let summary = "Print, as JSON, what a host allocator must keep alive";
  let description = [{
    For each layer, lists the inputs that are still needed when each output is
    first written. A host may overlap an output with any other input.
  }];
}

#endif // MOE_DIALECT_PLAN_PASSES_TD
