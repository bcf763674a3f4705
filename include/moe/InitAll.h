// Registers the dialects and passes that the tools know.

#ifndef MOE_INITALL_H
#define MOE_INITALL_H

#include "moe/Conversion/Passes.h"
#include "moe/Dialect/Kern/KernOps.h"
#include "moe/Dialect/Moe/MoeOps.h"
#include "moe/Dialect/Moe/Transforms/Passes.h"
#include "moe/Dialect/Plan/Passes.h"
#include "moe/Dialect/Plan/PlanOps.h"
#include "moe/Driver/Pipelines.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/Passes.h"

namespace moe {

inline void registerAllDialects(mlir::DialectRegistry &registry) {
  registry.insert<mlir::func::FuncDialect>();
  registry.insert<mlir::arith::ArithDialect, mlir::LLVM::LLVMDialect,
                  mlir::math::MathDialect, mlir::NVVM::NVVMDialect,
                  mlir::ROCDL::ROCDLDialect, mlir::scf::SCFDialect,
                  mlir::vector::VectorDialect>();
  registry.insert<MoeDialect, plan::PlanDialect, kern::KernDialect>();
}

inline void registerAllPasses() {
  mlir::registerTransformsPasses();
  registerMoePasses();
  plan::registerPlanPasses();
  registerSchedulePasses();
  registerConvertMoeToPlanPass();
  registerKernToCPUPass();
  registerKernToNVVMPass();
  registerKernToROCDLPass();
  registerKernToSPIRVPass();
  registerMergeLaunchesPass();
  registerCompilePipelines();
}

} // namespace moe

#endif // MOE_INITALL_H
