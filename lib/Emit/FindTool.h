#ifndef MOE_LIB_EMIT_FINDTOOL_H
#define MOE_LIB_EMIT_FINDTOOL_H

#include "moe/Support/Result.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

namespace moe {

constexpr llvm::StringRef lldNames[] = {"ld.lld-22", "ld.lld"};

/// The first of `names` that is on PATH or in `lastFolder`, and that
/// `findTrustedFile` accepts. The error follows the tool's name in a sentence.
Result<std::string> findTool(llvm::ArrayRef<llvm::StringRef> names,
                             llvm::StringRef lastFolder = {});

} // namespace moe

#endif // MOE_LIB_EMIT_FINDTOOL_H
