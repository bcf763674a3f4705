#include "moe/Conversion/KernToLLVM/KernToLLVM.h"
#include "moe/Dialect/Kern/KernOps.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;

/// Equal tables share one global.
static void lowerTables(ModuleOp kernels) {
  DenseMap<std::pair<Attribute, Type>, LLVM::GlobalOp> globals;
  IRRewriter rewriter(kernels.getContext());
  kernels.walk([&](moe::kern::TableOp table) {
    DenseIntElementsAttr entries = table.getEntries();
    LLVM::GlobalOp &global = globals[{entries, table.getType()}];
    if (!global) {
      rewriter.setInsertionPointToStart(kernels.getBody());
      global = LLVM::GlobalOp::create(
          rewriter, table.getLoc(),
          LLVM::LLVMArrayType::get(entries.getElementType(), entries.size()),
          /*isConstant=*/true, LLVM::Linkage::Private,
          "table" + std::to_string(globals.size()), entries, /*alignment=*/16,
          cast<LLVM::LLVMPointerType>(table.getType()).getAddressSpace());
    }
    rewriter.setInsertionPoint(table);
    rewriter.replaceOpWithNewOp<LLVM::AddressOfOp>(table, global);
  });
}

/// Late, since the back ends' own lowerings make more of them.
static void lowerBitcasts(ModuleOp kernels) {
  IRRewriter rewriter(kernels.getContext());
  kernels.walk([&](moe::kern::BitcastOp op) {
    rewriter.setInsertionPoint(op);
    rewriter.replaceOpWithNewOp<LLVM::BitcastOp>(op, op.getType(),
                                                 op.getValue());
  });
}

static LogicalResult lowerLoops(ModuleOp kernels) {
  ConversionTarget target(*kernels.getContext());
  target.addIllegalDialect<scf::SCFDialect>();
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  RewritePatternSet patterns(kernels.getContext());
  populateSCFToControlFlowConversionPatterns(patterns);
  return applyPartialConversion(kernels, target, std::move(patterns));
}

LogicalResult moe::lowerKernelsToLLVM(
    ModuleOp kernels,
    function_ref<void(LLVMTypeConverter &, RewritePatternSet &)> addPatterns) {
  lowerTables(kernels);
  lowerBitcasts(kernels);
  if (failed(lowerLoops(kernels)))
    return failure();

  MLIRContext *context = kernels.getContext();
  LLVMTypeConverter types(context);
  RewritePatternSet patterns(context);
  arith::populateArithToLLVMConversionPatterns(types, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  populateFuncToLLVMConversionPatterns(types, patterns);
  populateMathToLLVMConversionPatterns(types, patterns);
  ub::populateUBToLLVMConversionPatterns(types, patterns);
  populateVectorToLLVMConversionPatterns(types, patterns);
  if (addPatterns)
    addPatterns(types, patterns);

  LLVMConversionTarget target(*context);
  target.addLegalDialect<NVVM::NVVMDialect, ROCDL::ROCDLDialect>();
  target.addLegalOp<ModuleOp>();
  return applyFullConversion(kernels, target, std::move(patterns));
}
