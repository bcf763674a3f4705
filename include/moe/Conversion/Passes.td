#ifndef MOE_CONVERSION_PASSES_TD
#define MOE_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertMoeToPlanPass : Pass<"convert-moe-to-plan", "::mlir::ModuleOp"> {
  let summary = "Generate the scheduled kernels, and list their launches";
  let description = [{
    Replaces each function with a `plan.layer`. It makes no choice: a product
    without its layouts, schedule or encodings is an error. Functions that differ
    only in the names of their weights share a program, and equal kernels are
    merged. The kernels come last, in the module `@kernels`. Before them, on a
    GPU, the module `@host` gets a function for each sort that is `moe.shared`.
  }];
  let options = [
    Option<"plainKernels", "plain-kernels", "bool", "false",
           "For tests: give every op its plain kernel">,
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::func::FuncDialect",
    "::mlir::math::MathDialect", "::mlir::scf::SCFDialect",
    "::mlir::vector::VectorDialect", "::moe::kern::KernDialect",
    "::moe::plan::PlanDialect"];
}

def MergeLaunchesPass : Pass<"merge-launches", "::mlir::ModuleOp"> {
  let summary = "Run independent launches for one token count as one";
  let description = [{
    At one token a GPU's launch costs more than its work. In each variant for a
    single token count of up to 16, launches that do not depend on each other
    become ranges of the blocks of one kernel.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::scf::SCFDialect",
    "::moe::kern::KernDialect"];
}

def Kern_TargetOption : Option<"target", "target", "std::string", "",
                               "For a module that has no `moe.target`">;

def KernToCPUPass : Pass<"kern-to-cpu", "::mlir::ModuleOp"> {
  let summary = "Lower a module of kernels to the LLVM dialect, for the CPU";
  let description = [{
    Each kernel gets the runtime's signature: an array of operands, T, the
    block's index and the number of blocks.
  }];
  let options = [Kern_TargetOption];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::cf::ControlFlowDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::vector::VectorDialect", "::moe::kern::KernDialect",
    "::moe::MoeDialect"];
}

def KernToNVVMPass : Pass<"kern-to-nvvm", "::mlir::ModuleOp"> {
  let summary = "Lower a module of kernels to the LLVM and NVVM dialects";
  let options = [Kern_TargetOption];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::cf::ControlFlowDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::NVVM::NVVMDialect",
    "::mlir::vector::VectorDialect", "::moe::kern::KernDialect",
    "::moe::MoeDialect"];
}

def KernToROCDLPass : Pass<"kern-to-rocdl", "::mlir::ModuleOp"> {
  let summary = "Lower a module of kernels to the LLVM and ROCDL dialects";
  let options = [Kern_TargetOption];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::cf::ControlFlowDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::ROCDL::ROCDLDialect",
    "::mlir::vector::VectorDialect", "::moe::kern::KernDialect",
    "::moe::MoeDialect"];
}

def KernToSPIRVPass : Pass<"kern-to-spirv", "::mlir::ModuleOp"> {
  let summary = "Lower a module of kernels to SPIR-V modules, for Vulkan";
  let description = [{
    Each kernel becomes a module of its own, since a driver reads a whole module
    for each pipeline. One more copies bytes for the runtime. Vectors become
    scalars, 16-bit floats become their bits, and the constant tables are gathered
    in the attribute `kern.tables`.
  }];
  let options = [Kern_TargetOption];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::math::MathDialect",
    "::mlir::scf::SCFDialect", "::mlir::spirv::SPIRVDialect",
    "::mlir::vector::VectorDialect", "::moe::kern::KernDialect",
    "::moe::MoeDialect"];
}

#endif // MOE_CONVERSION_PASSES_TD
