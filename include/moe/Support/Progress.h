#ifndef MOE_SUPPORT_PROGRESS_H
#define MOE_SUPPORT_PROGRESS_H

#include <cstdio>
#include <string>
#include <unistd.h>

namespace moe {

/// Replaces the last line of progress. Only a terminal gets any.
inline void showProgress(const std::string &step) {
  if (isatty(STDERR_FILENO))
    std::fprintf(stderr, "\r\033[K%s", step.c_str());
}

} // namespace moe

#endif // MOE_SUPPORT_PROGRESS_H
