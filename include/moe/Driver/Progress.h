#ifndef MOE_DRIVER_PROGRESS_H
#define MOE_DRIVER_PROGRESS_H

#include "llvm/ADT/Twine.h"
#include "llvm/Support/raw_ostream.h"

namespace moe {

/// Replaces the last line of progress. Only a terminal gets any.
inline void showProgress(const llvm::Twine &step) {
  if (llvm::errs().is_displayed())
    llvm::errs() << "\r\033[K" << step;
}

} // namespace moe

#endif // MOE_DRIVER_PROGRESS_H
