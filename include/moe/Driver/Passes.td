#ifndef MOE_DRIVER_PASSES_TD
#define MOE_DRIVER_PASSES_TD

include "mlir/Pass/PassBase.td"

def LowerKernelsPass : Pass<"plan-lower-kernels", "::mlir::ModuleOp"> {
  let summary = "Lower the kernels to the LLVM dialect, for the module's target";
  let description = [{
    Moves the bodies from `@kernels` to a module `@code`, and runs
    `--kern-to-cpu`, `--kern-to-nvvm` or `--kern-to-rocdl` on that.
  }];
}

def EmitCodePass : Pass<"plan-emit-code", "::mlir::ModuleOp"> {
  let summary = "Optimise, assemble and link the lowered kernels";
  let description = [{
    Replaces the module `@code` with a `plan.code`.
  }];
  let dependentDialects = ["::moe::plan::PlanDialect"];
}

def CompileHostPass : Pass<"plan-compile-host", "::mlir::ModuleOp"> {
  let summary = "Compile the CPU's share of a GPU's layers";
  let description = [{
    Takes the nested module `@host`, if there is one, up to a stage.
  }];
  let options = [
    Option<"stage", "to", "::moe::Stage", "::moe::Stage::Emitted", "The stage",
           [{::llvm::cl::values(
               clEnumValN(::moe::Stage::Converted, "converted", "A plan"),
               clEnumValN(::moe::Stage::Planned, "planned", "With offsets"),
               clEnumValN(::moe::Stage::Emitted, "emitted", "Machine code"))}]>];
}

#endif // MOE_DRIVER_PASSES_TD
