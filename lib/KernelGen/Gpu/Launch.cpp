#include "moe/KernelGen/Gpu/Launch.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace moe::gen {

Launch::Launch(Location location, StringRef name, const KernelOptions &options,
               plan::Grid grid, function_ref<void(Launch &, Val)> body)
    : grid(grid) {
  buildKernel(location, name, 0, options, [&](ArrayRef<Val>, Val tokens) {
    kernel = currentKernel();
    body(*this, tokens);
  });
}

Val Launch::pointerTo(Operand operand) {
  if (!operand.buffer)
    return {};
  for (auto [index, known] : llvm::enumerate(operands))
    if (known.buffer == operand.buffer && known.isWritten == operand.isWritten)
      return kernel.getArgument(index);
  unsigned index = operands.size();
  operands.push_back(operand);
  kernel.front().insertArgument(
      index, LLVM::LLVMPointerType::get(kernel.getContext()), kernel.getLoc());
  kernel.setType(
      builder().getFunctionType(kernel.front().getArgumentTypes(), {}));
  return kernel.getArgument(index);
}

} // namespace moe::gen
