// What each target can do.

#ifndef MOE_TARGET_TARGET_H
#define MOE_TARGET_TARGET_H

#include "moe/Support/Result.h"

#include <cstdint>
#include <span>
#include <string_view>

namespace moe {

struct Target {
  enum class Family : uint8_t { CPU, NVVM };

  std::string_view name;
  Family family;
  /// Of every workspace region, in bytes.
  int64_t alignment;

  bool isGPU() const { return family != Family::CPU; }
};

std::span<const Target> allTargets();
/// The error lists the legal names.
Result<const Target *> findTarget(std::string_view name);

} // namespace moe

#endif // MOE_TARGET_TARGET_H
