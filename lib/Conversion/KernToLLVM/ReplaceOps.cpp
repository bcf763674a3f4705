// What each back end's own replacement of `kern` ops is made of.

#include "moe/Conversion/KernToLLVM/KernToLLVM.h"
#include "moe/Dialect/Moe/Decisions.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace moe {

using gen::builder;
using gen::Val;

const Target *findLoweringTarget(ModuleOp kernels, Target::Family family,
                                 StringRef named) {
  if (!named.empty() && failed(setTarget(kernels, named)))
    return nullptr;
  const Target *target = requireTarget(kernels);
  if (!target || target->family == family)
    return target;
  SmallVector<StringRef> names;
  for (const Target &other : allTargets())
    if (other.family == family)
      names.push_back(other.name);
  emitError(kernels.getLoc())
      << "the module is for " << target->name
      << ", but this pass lowers only for " << llvm::join(names, ", ");
  return nullptr;
}

LogicalResult replaceOps(ModuleOp kernels, OpLowering lower) {
  ImplicitLocOpBuilder rewriter(kernels.getLoc(), kernels.getContext());
  gen::EmissionScope emission(rewriter);
  WalkResult walked = kernels.getBody()->walk([&](Operation *op) {
    rewriter.setInsertionPoint(op);
    rewriter.setLoc(op->getLoc());
    FailureOr<std::optional<Values>> lowered = lower(op);
    if (failed(lowered))
      return WalkResult::interrupt();
    if (std::optional<Values> &results = *lowered) {
      op->replaceAllUsesWith(*results);
      op->erase();
    }
    return WalkResult::advance();
  });
  return failure(walked.wasInterrupted());
}

Value callIntrinsic(Type result, StringRef name, ArrayRef<Val> operands) {
  return LLVM::CallIntrinsicOp::create(builder(), result,
                                       builder().getStringAttr(name),
                                       gen::valuesOf(operands))
      .getResult(0);
}

Value assembly(Type result, ValueRange operands, StringRef text,
               StringRef constraints) {
  return LLVM::InlineAsmOp::create(
             builder(), result, operands, text, constraints,
             /*has_side_effects=*/true, /*is_align_stack=*/false,
             LLVM::TailCallKind::None, /*asm_dialect=*/nullptr,
             /*operand_attrs=*/nullptr)
      .getRes();
}

} // namespace moe
