#include "moe/KernelGen/Builder/Launch.h"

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

Val Launch::use(Buffer buffer, plan::Access access) {
  if (!buffer)
    return {};
  for (auto [index, known] : llvm::enumerate(operands))
    if (known.buffer == buffer && known.access == access)
      return kernel.getArgument(index);
  unsigned index = operands.size();
  operands.push_back({buffer, access});
  kernel.front().insertArgument(
      index, builder().getType<kern::PointerType>(kern::Space::Generic),
      kernel.getLoc());
  kernel.setType(
      builder().getFunctionType(kernel.front().getArgumentTypes(), {}));
  return kernel.getArgument(index);
}

} // namespace moe::gen
