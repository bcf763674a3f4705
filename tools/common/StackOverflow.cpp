#include "StackOverflow.h"

#include <csignal>
#include <cstdint>
#include <string>
#include <sys/resource.h>
#include <tuple>
#include <unistd.h>

static uintptr_t stackTop, stackReach;
static std::string overflowMessage;
static struct sigaction earlierHandler;

static void handleFault(int number, siginfo_t *fault, void *) {
  if (stackTop - reinterpret_cast<uintptr_t>(fault->si_addr) < stackReach) {
    std::ignore =
        write(STDERR_FILENO, overflowMessage.data(), overflowMessage.size());
    _exit(1);
  }
  // A fault repeats on return, but a signal that was sent does not.
  sigaction(number, &earlierHandler, nullptr);
  if (fault->si_code <= 0)
    std::raise(number);
}

void moe::reportStackOverflow(std::string_view tool) {
  rlimit limit = {};
  if (getrlimit(RLIMIT_STACK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
    return;
  // Linux maps nothing within this distance of the stack.
  constexpr uintptr_t guardGap = 1 << 20;
  stackTop = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  stackReach = limit.rlim_cur + guardGap;
  overflowMessage = std::string(tool) +
                    ": error: the input is nested too deeply for a stack of " +
                    std::to_string(limit.rlim_cur / 1024) +
                    " KiB; flatten it, or raise 'ulimit -s'\n";

  // The handler runs on the alternate stack that InitLLVM has set up.
  struct sigaction handler = {};
  handler.sa_sigaction = handleFault;
  handler.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, &handler, &earlierHandler);
}
