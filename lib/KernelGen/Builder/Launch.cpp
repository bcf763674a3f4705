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
    if (known.buffer == buffer && known.access == access && !known.isMapped)
      return kernel.getArgument(index);
  return add({buffer, access});
}

Val Launch::readAsTensor(Buffer buffer, ArrayRef<kern::Dimension> dimensions) {
  Val map = add({buffer, plan::Access::Read, /*isMapped=*/true});
  kern::setTensorMap(kernel, operands.size() - 1, dimensions);
  return map;
}

Val Launch::add(const Operand &operand) {
  unsigned index = operands.size();
  operands.push_back(operand);
  std::ignore = kernel.insertArgument(
      index, builder().getType<kern::PointerType>(kern::Space::Generic),
      /*argAttrs=*/nullptr, kernel.getLoc());
  return kernel.getArgument(index);
}

} // namespace moe::gen
