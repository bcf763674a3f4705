#include "Tool.h"

#include "moe/Support/FileRoles.h"
#include "moe/Support/Interrupt.h"

void moe::startTool() {
  trackFileRoles();
  cleanUpOnInterrupt();
}

std::string moe::describeVersion(std::string_view tool) {
  return std::string(tool) + " (moec) " MOE_VERSION "\n";
}
