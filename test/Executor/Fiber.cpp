#include "Fiber.h"

#include <cstdio>
#include <cstdlib>
#include <sys/mman.h>

// The registers that the x86-64 System V ABI has a callee keep.
asm(R"(
  .pushsection .text
  .globl moeSwitchStacks
  .hidden moeSwitchStacks
  .type moeSwitchStacks, @function
moeSwitchStacks:
  .irp name, rbp, rbx, r12, r13, r14, r15
  push %\name
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp name, r15, r14, r13, r12, rbx, rbp
  pop %\name
  .endr
  ret
  .popsection
)");

namespace moe::executor {

constexpr int savedRegisters = 6;
constexpr size_t guardBytes = 1 << 20;
constexpr size_t stackBytes = 1 << 20;

Fiber::~Fiber() {
  if (stack)
    munmap(stack - guardBytes, guardBytes + stackBytes);
}

static char *mapStack() {
  void *area = mmap(nullptr, guardBytes + stackBytes, PROT_NONE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  char *stack = static_cast<char *>(area) + guardBytes;
  if (area == MAP_FAILED ||
      mprotect(stack, stackBytes, PROT_READ | PROT_WRITE) != 0) {
    std::perror("executor: cannot map a lane's stack");
    std::exit(1);
  }
  return stack;
}

void Fiber::restart(void (*entry)()) {
  if (!stack)
    stack = mapStack();
  // Equal frames of all lanes would otherwise compete for one set of the cache.
  size_t stagger = reinterpret_cast<uintptr_t>(this) / 8 % 61 * 64;
  auto **end = reinterpret_cast<void **>(stack + stackBytes - stagger);
  end[-1] = nullptr;
  end[-2] = reinterpret_cast<void *>(entry);
  top = end - 2 - savedRegisters;
}

bool Fiber::holds(uintptr_t address) const {
  return address - reinterpret_cast<uintptr_t>(stack) < stackBytes;
}

} // namespace moe::executor
