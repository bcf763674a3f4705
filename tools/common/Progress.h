#ifndef MOE_TOOLS_COMMON_PROGRESS_H
#define MOE_TOOLS_COMMON_PROGRESS_H

#include "moe/moert.h"

#include <cstdio>
#include <unistd.h>

namespace moe {

/// If standard error is a terminal, a line there counts the weights' loading.
inline void showLoadProgress(moe_context_options &options) {
  if (!isatty(STDERR_FILENO))
    return;
  options.progress = [](void *, uint64_t done, uint64_t total) {
    std::fputs("\r\033[K", stderr);
    if (done < total)
      std::fprintf(stderr, "loading weights: %.0f of %.0f MiB", done / 0x1p20,
                   total / 0x1p20);
  };
}

} // namespace moe

#endif // MOE_TOOLS_COMMON_PROGRESS_H
