#ifndef MOE_CONVERSION_PASSES_TD
#define MOE_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def MoeToPlanPass : Pass<"moe-to-plan", "::mlir::ModuleOp"> {
  let summary = "Choose schedules, generate kernels and list their launches";
  let description = [{
    Replaces each function with a `plan.layer`. Functions that differ only in
    the names of their weights share a program, and equal kernels are merged.
  }];
  let options = [
    Option<"target", "target", "std::string", "\"cpu\"",
           "The target to generate kernels for">,
    Option<"maxTokens", "max-tokens", "int64_t", "512",
           "The longest batch">,
    Option<"plainKernels", "plain-kernels", "bool", "false",
           "Use none of the target's schedules">,
    Option<"matvecTokens", "matvec-tokens", "int64_t", "0",
           "The longest batch that takes the GPU's matvec">,
    Option<"matvecWarps", "matvec-warps", "int64_t", "0",
           "The number of warps that the GPU's matvec aims for">,
    Option<"tileHeight", "tile-height", "int64_t", "0",
           "The most rows in a tile of the GPU's GEMM">,
    Option<"batchInvariant", "batch-invariant", "bool", "false",
           "Give a token the same bits in every batch">,
    Option<"tuning", "tuning", "std::string", "",
           "A tuning table, for the numbers that the options leave at 0">,
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::func::FuncDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::math::MathDialect",
    "::mlir::NVVM::NVVMDialect", "::mlir::scf::SCFDialect",
    "::mlir::vector::VectorDialect", "::moe::kern::KernDialect",
    "::moe::plan::PlanDialect"];
}

def MergeLaunchesPass : Pass<"merge-launches", "::mlir::ModuleOp"> {
  let summary = "Run independent launches for one token count as one";
  let description = [{
    At one token a launch costs more than its work. In each variant for a single
    token count of up to 16, launches that do not depend on each other become
    ranges of the blocks of one kernel.
  }];
  let options = [
    Option<"residentThreads", "resident-threads", "int", "1024",
           "The threads of a merged kernel that share a multiprocessor">,
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::scf::SCFDialect", "::moe::kern::KernDialect"];
}

def KernToCPUPass : Pass<"kern-to-cpu", "::mlir::ModuleOp"> {
  let summary = "Lower a module of kernels to the LLVM dialect, for the CPU";
  let description = [{
    Each kernel gets the runtime's signature: an array of operands, T, the
    block's index and the number of blocks.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::cf::ControlFlowDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::vector::VectorDialect"];
}

def KernToNVVMPass : Pass<"kern-to-nvvm", "::mlir::ModuleOp"> {
  let summary = "Lower a module of kernels to the LLVM and NVVM dialects";
  let options = [
    Option<"target", "target", "std::string", "\"sm_90a\"",
           "The NVIDIA target that the kernels were generated for">,
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::cf::ControlFlowDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::NVVM::NVVMDialect",
    "::mlir::vector::VectorDialect"];
}

def KernToROCDLPass : Pass<"kern-to-rocdl", "::mlir::ModuleOp"> {
  let summary = "Lower a module of kernels to the LLVM and ROCDL dialects";
  let options = [
    Option<"target", "target", "std::string", "",
           "The AMD target that the kernels were generated for">,
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::cf::ControlFlowDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::ROCDL::ROCDLDialect",
    "::mlir::vector::VectorDialect"];
}

#endif // MOE_CONVERSION_PASSES_TD
