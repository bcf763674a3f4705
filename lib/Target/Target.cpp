#include "moe/Target/Target.h"

namespace moe {

std::span<const Target> allTargets() {
  static constexpr Target targets[] = {
      {"cpu", Target::Family::CPU, 64},
      {"sm_90a", Target::Family::NVVM, 256},
  };
  return targets;
}

Result<const Target *> findTarget(std::string_view name) {
  std::string names;
  for (const Target &target : allTargets()) {
    if (target.name == name)
      return &target;
    names.append(names.empty() ? "" : ", ").append(target.name);
  }
  return makeError("unknown target '", name, "'; choose one of: ", names);
}

} // namespace moe
