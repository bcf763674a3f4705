#include "moe/Artifact/Spirv.h"
#include "moe/Dialect/Kern/Kernel.h"
#include "moe/Emit/KernelCode.h"
#include "moe/Emit/KernelDump.h"

#include "mlir/Dialect/SPIRV/IR/SPIRVOps.h"
#include "mlir/Target/SPIRV/Serialization.h"

using namespace mlir;

namespace moe {

FailureOr<KernelCode> emitVulkanCode(ModuleOp kernels, const Target &target) {
  auto tables = kernels->getAttrOfType<StringAttr>(kern::tablesAttrName);
  if (!tables)
    return emitError(kernels.getLoc(), "the kernels are not lowered to SPIR-V");
  vulkan::Code code{vulkan::Words(llvm::divideCeil(tables.size(), 4))};
  llvm::copy(tables.getValue(), reinterpret_cast<char *>(code.tables.data()));
  for (auto module : kernels.getOps<spirv::ModuleOp>()) {
    SmallVector<uint32_t, 0> words;
    if (failed(spirv::serialize(module, words, {.emitSymbolName = false})) ||
        failed(KernelDump().write(
            module.getLoc(), target.name,
            {reinterpret_cast<char *>(words.data()), words.size_in_bytes()})))
      return failure();
    code.modules.emplace_back(words.begin(), words.end());
  }
  return KernelCode{KernelCode::Kind::Spirv, code.write()};
}

} // namespace moe
