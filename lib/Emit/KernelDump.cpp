#include "moe/Emit/KernelDump.h"

#include "moe/Support/OutputFiles.h"

#include "llvm/IR/Module.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;

namespace moe {

KernelDump::KernelDump()
    : folder(llvm::sys::Process::GetEnv("MOE_DUMP_KERNELS").value_or("")) {}

void KernelDump::record(const llvm::Module &optimized) {
  if (!folder.empty())
    llvm::raw_string_ostream(ir) << optimized;
}

LogicalResult KernelDump::write(Location location, StringRef target,
                                StringRef code) const {
  if (folder.empty())
    return success();
  std::string stem = llvm::formatv("{0}/{1}-{2:x-16}", folder, target,
                                   llvm::xxh3_64bits(code));
  OutputFiles files;
  Status written = files.add(stem + ".bin", code);
  if (written && !ir.empty())
    written = files.add(stem + ".ll", ir);
  if (written)
    written = files.commit();
  if (!written)
    return emitError(location) << written.error().message
                               << "; MOE_DUMP_KERNELS must name a folder";
  return success();
}

} // namespace moe
