#include "moe/Runtime/GpuTarget.h"

#include "gpu/Driver.h"
#include "moe/Target/Target.h"
#include "vulkan/Adapter.h"

#include <charconv>

using namespace moe;

Result<std::string> moe::detectGpuTarget(int ordinal, moe_device kind) {
  if (kind == MOE_ANY_DEVICE) {
    Result<std::string> nvidia = detectGpuTarget(ordinal, MOE_CUDA);
    if (nvidia)
      return nvidia;
    Result<std::string> amd = detectGpuTarget(ordinal, MOE_HIP);
    if (amd)
      return amd;
    return makeError(nvidia.error().message, ", and ", amd.error().message);
  }
  if (kind == MOE_VULKAN) {
    Result<vulkan::Adapter> adapter = vulkan::Adapter::find(ordinal);
    MOE_TRY(adapter);
    Result<const Target *> best = adapter->findBestTarget();
    MOE_TRY(best);
    return std::string((*best)->name);
  }
  Result<const gpu::Driver *> loaded = gpu::Driver::get(kind);
  MOE_TRY(loaded);
  const gpu::Driver &driver = **loaded;
  int count = 0;
  MOE_TRY(driver.check(driver.deviceGetCount(&count), "count the GPUs"));
  if (ordinal < 0 || ordinal >= count)
    return makeError("there is no GPU ", ordinal, ": ",
                     kind == MOE_HIP ? "HIP" : "CUDA", " finds ", count);
  return driver.findArchitecture(ordinal);
}

namespace {
struct Capability {
  int number = 0;
  /// Has a suffix, as sm_90a does, and so runs on that very architecture only.
  bool isSpecific = false;
};
} // namespace

static std::optional<Capability> parseCapability(std::string_view name) {
  constexpr std::string_view prefix = "sm_";
  if (!name.starts_with(prefix))
    return std::nullopt;
  uint16_t number = 0;
  const char *end = name.data() + name.size();
  auto [stop, error] =
      std::from_chars(name.data() + prefix.size(), end, number);
  if (error != std::errc())
    return std::nullopt;
  return Capability{number, stop != end};
}

std::optional<int> moe::rankGpuCode(std::string_view target, bool hasBinary,
                                    bool hasPtx, std::string_view gpu) {
  if (target == gpu)
    return hasBinary ? 0 : 1;
  std::optional<Capability> code = parseCapability(target);
  std::optional<Capability> card = parseCapability(gpu);
  if (!code || !card || code->isSpecific || code->number > card->number)
    return std::nullopt;
  constexpr int minorsPerMajor = 10;
  int rank = 2 + card->number - code->number;
  if (hasBinary &&
      code->number / minorsPerMajor == card->number / minorsPerMajor)
    return rank;
  return hasPtx ? std::optional(minorsPerMajor + rank) : std::nullopt;
}

Result<const Target *> moe::findTargetForGpu(std::string_view gpu) {
  const Target *best = nullptr;
  int bestRank = 0;
  for (const Target &target : allTargets()) {
    std::optional<int> rank =
        rankGpuCode(target.name, /*hasBinary=*/true, /*hasPtx=*/true, gpu);
    if (rank && (!best || *rank < bestRank)) {
      best = &target;
      bestRank = *rank;
    }
  }
  if (!best)
    return makeError("this machine's GPU (", gpu, ") is not supported");
  return best;
}
