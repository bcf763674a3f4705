#include "api/Boundary.h"

#include <array>
#include <cstdio>

/// Of fixed size, so that running out of memory can be reported too.
static thread_local std::array<char, 2048> lastError;

moe_status moe::runtime::fail(moe_status status, const char *message) noexcept {
  std::snprintf(lastError.data(), lastError.size(), "%s", message);
  return status;
}

const char *moe_last_error() { return lastError.data(); }
