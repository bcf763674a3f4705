#include "VectorOps.h"

#include "LookUp.h"
#include "moe/Dialect/Kern/KernOps.h"
#include "moe/KernelGen/Cpu/InstructionSet.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace moe {

using Dot = gen::InstructionSet::Dot;

/// Empty if the instruction set has none.
static StringRef findIntrinsic(Operation *op, Dot dot) {
  auto choose = [&](StringRef avx2, StringRef avx512, StringRef neon) {
    return dot == Dot::Pairs           ? avx2
           : dot == Dot::UnsignedQuads ? avx512
           : dot == Dot::SignedQuads   ? neon
                                       : "";
  };
  return TypeSwitch<Operation *, StringRef>(op)
      .Case([&](kern::LookUpBytesOp) {
        return choose("llvm.x86.avx2.pshuf.b", "llvm.x86.avx512.pshuf.b.512",
                      "llvm.aarch64.neon.tbl1");
      })
      .Case([&](kern::ApplySignsOp) {
        return choose("llvm.x86.avx2.psign.b", "", "");
      })
      .Case([&](kern::DotPairsOp pairs) {
        bool takesBytes = pairs.getA().getType().getElementType().isInteger(8);
        return choose(takesBytes ? "llvm.x86.avx2.pmadd.ub.sw"
                                 : "llvm.x86.avx2.pmadd.wd",
                      "", "");
      })
      .Case([&](kern::DotQuadsOp quads) {
        return quads.getIsUnsigned()
                   ? choose("", "llvm.x86.avx512.vpdpbusd.512", "")
                   : choose("", "", "llvm.aarch64.neon.sdot");
      });
}

LogicalResult lowerCpuVectorOps(ModuleOp kernels, const Target &target) {
  const gen::InstructionSet &set = gen::getInstructionSet(target);
  return replaceOps(
      kernels, [&](Operation *op) -> FailureOr<std::optional<Values>> {
        if (!isa<kern::LookUpOp, kern::LookUpBytesOp, kern::ApplySignsOp,
                 kern::DotPairsOp, kern::DotQuadsOp, kern::PinOp>(op))
          return std::optional<Values>();
        Type type = op->getResult(0).getType();
        gen::Vals operands = gen::valsOf(op->getOperands());
        bool isPin = isa<kern::PinOp>(op);
        auto lookUp = dyn_cast<kern::LookUpOp>(op);
        StringRef intrinsic = isPin || lookUp ? "" : findIntrinsic(op, set.dot);
        bool exists = isPin    ? set.dot != Dot::None
                      : lookUp ? set.permutesWords()
                               : !intrinsic.empty();
        if (!exists || gen::byteSize(type) != 4 * set.lanes)
          return op->emitOpError()
                 << "does not exist in this form on " << target.name;
        if (lookUp)
          return std::optional(Values{lowerLookUp(lookUp).value()});
        if (isPin)
          return std::optional(
              Values{assembly(type, op->getOperands(), "",
                              set.dot == Dot::SignedQuads ? "=w,0" : "=v,0")});
        // The intrinsics take the sums first.
        if (isa<kern::DotQuadsOp>(op))
          std::rotate(operands.begin(), operands.end() - 1, operands.end());
        return std::optional(Values{callIntrinsic(type, intrinsic, operands)});
      });
}

} // namespace moe
