#ifndef MOE_RUNTIME_GPU_LIBRARY_H
#define MOE_RUNTIME_GPU_LIBRARY_H

#include "moe/Support/Result.h"

#include <span>

namespace moe::gpu {

/// Loads the first of `names` that the process has already, else the first on
/// the library path, else the first in `lastFolder`. A copy that
/// `findTrustedFile` refuses is passed over. Null means that there is no copy,
/// and an error that none loads.
Result<void *> openLibrary(std::span<const char *const> names,
                           const std::string &lastFolder = "");

} // namespace moe::gpu

#endif // MOE_RUNTIME_GPU_LIBRARY_H
