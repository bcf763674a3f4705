#ifndef MOE_LIB_EMIT_FINDTOOL_H
#define MOE_LIB_EMIT_FINDTOOL_H

#include "moe/Support/Result.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

namespace moe {

/// The first of `names` that is on PATH or in `lastFolder`, and that
/// `findTrustedFile` accepts. The error follows the tool's name in a sentence.
Result<std::string> findTool(llvm::ArrayRef<llvm::StringRef> names,
                             llvm::StringRef lastFolder = {});

/// LLVM 22's lld, on PATH or carried beside this program; else any lld; else
/// one of `others`.
Result<std::string> findLinker(llvm::ArrayRef<llvm::StringRef> others = {});

} // namespace moe

#endif // MOE_LIB_EMIT_FINDTOOL_H
