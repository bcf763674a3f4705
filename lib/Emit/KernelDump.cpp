#include "moe/Emit/KernelDump.h"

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
  for (auto [suffix, contents] :
       {std::pair(".ll", StringRef(ir)), {".bin", code}}) {
    llvm::Error problem =
        llvm::writeToOutput(stem + suffix, [&](llvm::raw_ostream &stream) {
          stream << contents;
          return llvm::Error::success();
        });
    if (problem)
      return emitError(location)
             << "cannot write " << llvm::toString(std::move(problem))
             << "; MOE_DUMP_KERNELS must name a folder";
  }
  return success();
}

} // namespace moe
