// Preloaded, this spoils one of the two runs of `moec check` in the way that
// MOE_TEST_FAULT names, so that no verdict depends on this machine's speed.

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <dlfcn.h>
#include <string>

static bool suffers(const std::string &fault) {
  // `moec check` loads this too, and its patience must keep the true time.
  if (!std::getenv("MOE_PROBE_RESULT"))
    return false;
  const char *side = std::getenv("MOE_DISABLE") ? " stock" : " plug-in";
  return std::getenv("MOE_TEST_FAULT") == fault + side;
}

extern "C" {

float *llama_get_logits_ith(void *context, int token) {
  float *logits = reinterpret_cast<decltype(&llama_get_logits_ith)>(
      dlsym(RTLD_NEXT, "llama_get_logits_ith"))(context, token);
  if (suffers("wrong"))
    std::reverse(logits, logits + 64);
  return logits;
}

/// Time passes a thousand times as fast.
int clock_gettime(clockid_t clock, timespec *time) noexcept {
  static auto *stock = reinterpret_cast<decltype(&clock_gettime)>(
      dlsym(RTLD_NEXT, "clock_gettime"));
  int status = stock(clock, time);
  if (clock == CLOCK_MONOTONIC && suffers("slow"))
    *time = {time->tv_sec * 1000 + time->tv_nsec / 1000000,
             time->tv_nsec % 1000000 * 1000};
  return status;
}
}
