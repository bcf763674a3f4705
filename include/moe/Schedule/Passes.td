#ifndef MOE_SCHEDULE_PASSES_TD
#define MOE_SCHEDULE_PASSES_TD

include "mlir/Pass/PassBase.td"

class Schedule_Pass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::moe::MoeDialect"];
}

def SetTargetPass : Schedule_Pass<"moe-set-target"> {
  let summary = "Say which device the module is for";
  let description = [{
    Sets `moe.target`. A module that already has another target is refused.
  }];
  let options = [
    Option<"target", "target", "std::string", "",
           "Such as cpu, sm_86 or gfx1100 (default: the module's, else cpu)">];
}

def OffloadExpertsPass : Schedule_Pass<"moe-offload-experts"> {
  let summary = "Leave the routed experts in host memory";
  let description = [{
    Sets `moe.offload` on each function's `moe.sort`. The CPU then reads those
    experts as the file holds them, and a GPU reads them through its cache. A
    function whose experts are not all grouped by one sort is refused.

    It also sets `moe.shared` where the experts' matmuls lead straight to one
    `moe.combine`, so that the CPU can compute an NVIDIA GPU's misses.
  }];
  let options = [
    Option<"gpuOnly", "gpu-only", "bool", "false", "Never set `moe.shared`">];
}

def AssignLayoutsPass : Schedule_Pass<"moe-assign-layouts"> {
  let summary = "Choose how each matmul's weights are stored on the device";
  let description = [{
    Sets `moe.layouts` on each `moe.grouped_matmul` that has none, and checks the
    others. It comes before the schedules, because all of them share one copy of
    the weights. Ops whose results are unused are dropped first, and products with
    rotated weights get their `moe.rotate`.
  }];
}

def AssignSchedulesPass : Schedule_Pass<"moe-assign-schedules"> {
  let summary = "Choose each product's kernel for each range of token counts";
  let description = [{
    Sets `moe.max_tokens` on the module, and `moe.schedule` on each product that
    has none. One that is already there is kept if the target can run it, and is
    otherwise refused with the legal choices. Options left at 0 come from the
    tuning table, else from the cost model.
  }];
  let options = [
    Option<"maxTokens", "max-tokens", "int64_t", "0",
           "The longest batch (default: the module's, else 512)">,
    Option<"matvecTokens", "matvec-tokens", "int64_t", "0",
           "The longest batch that takes the GPU's matvec">,
    Option<"matvecWarps", "matvec-warps", "int64_t", "0",
           "The number of warps that the GPU's matvec aims for">,
    Option<"tileHeight", "tile-height", "int64_t", "0",
           "The most rows in a tile of the GPU's GEMM">,
    Option<"batchInvariant", "batch-invariant", "bool", "false",
           "Give a token the same bits in every batch">,
    Option<"tuning", "tuning", "std::string", "", "The file of a tuning table">,
    Option<"gemm", "gemm", "std::string", "",
           "What the GPU's GEMM multiplies, where it can: integers, floats or fp8">];
}

def AssignEncodingsPass : Schedule_Pass<"moe-assign-encodings"> {
  let summary = "Choose how each matmul's input and result are stored";
  let description = [{
    Adds `reads` and `writes` to each range of a `moe.grouped_matmul` that has
    none, and checks the others. Where a matmul reads another encoding than its
    producer wrote, the conversion adds a launch that stages the rows.
  }];
}

#endif // MOE_SCHEDULE_PASSES_TD
