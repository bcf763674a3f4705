#include "core/ChooseDevice.h"

#include "cpu/CpuDevice.h"
#include "gpu/GpuDevice.h"
#include "moe/Runtime/GpuTarget.h"
#include "moe/Target/Target.h"
#include "vulkan/Adapter.h"
#include "vulkan/VulkanDevice.h"

#include <algorithm>
#include <map>
#include <set>

using namespace moe;
using namespace moe::runtime;

Executables runtime::allExecutables(const Artifact &artifact) {
  return {artifact->executables()->begin(), artifact->executables()->end()};
}

std::string runtime::listTargets(const Executables &executables) {
  std::string list;
  std::set<std::string_view> seen;
  for (const schema::Executable *executable : executables)
    if (seen.insert(executable->target()->string_view()).second)
      list += (list.empty() ? "" : ",") + executable->target()->str();
  return list;
}

moe_device runtime::deviceKindOf(const schema::Executable &executable) {
  if (executable.code_kind() == schema::CodeKind::SharedObject)
    return MOE_CPU;
  if (executable.code_kind() == schema::CodeKind::Spirv)
    return MOE_VULKAN;
  return executable.code_kind() == schema::CodeKind::CodeObject ? MOE_HIP
                                                                : MOE_CUDA;
}

/// The best comes first, and equals keep the artifact's order.
using Ranking = std::multimap<int64_t, const schema::Executable *>;

static bool hasCodeFor(const Executables &executables, moe_device kind) {
  return std::ranges::count(executables, kind, [](const auto *executable) {
    return deviceKindOf(*executable);
  });
}

/// Code for the CPU is faster than a driver that runs on it.
static bool takesVulkan(const Executables &executables,
                        const moe_context_options &options) {
  if (options.vulkan)
    return true;
  Result<vulkan::Adapter> adapter = vulkan::Adapter::find(options.gpu);
  return adapter &&
         (options.device == MOE_VULKAN || !hasCodeFor(executables, MOE_CPU) ||
          (!adapter->isCpu() && adapter->findBestTarget()));
}

/// Loads a vendor's library only if there is code for it.
static Ranking rank(const Executables &executables, moe_device kind,
                    const moe_context_options &options) {
  Ranking ranking;
  for (const schema::Executable *executable : executables) {
    if (deviceKindOf(*executable) != kind)
      continue;
    if (kind == MOE_CPU) {
      // The CPU's driver refuses those that need what this machine lacks.
      ranking.emplace(
          -int64_t(flatbuffers::VectorLength(executable->features())),
          executable);
    } else if (kind == MOE_VULKAN) {
      // So does Vulkan's. Later targets are better.
      auto target = std::ranges::find(
          allTargets(), executable->target()->string_view(), &Target::name);
      if (takesVulkan(executables, options))
        ranking.emplace(allTargets().end() - target, executable);
    } else if (Result<std::string> gpu = detectGpuTarget(options.gpu, kind)) {
      bool isPtx = executable->code_kind() == schema::CodeKind::Ptx;
      if (auto place = rankGpuCode(executable->target()->string_view(), !isPtx,
                                   isPtx || executable->ptx(), *gpu))
        ranking.emplace(*place, executable);
    }
  }
  return ranking;
}

static std::string adviseFor(const std::string &gpu) {
  Result<const Target *> target = findTargetForGpu(gpu);
  if (!target)
    return ", which is not supported; compile with --target cpu to run here";
  return "; compile with --target " + std::string((*target)->name);
}

/// The next best may load where the best does not: a driver can be too old for
/// a cubin, and a card can have too little shared memory for another's code.
static Result<Choice> openBest(const Ranking &ranking, moe_device kind,
                               const moe_context_options &options) {
  std::vector<Error> errors;
  for (auto [place, executable] : ranking) {
    auto device = kind == MOE_CPU ? cpu::openDevice(*executable, options)
                  : kind == MOE_VULKAN
                      ? vulkan::openDevice(*executable, options)
                      : gpu::openDevice(*executable, kind, options.gpu);
    if (device)
      return Choice{executable, std::move(*device)};
    errors.push_back(device.error());
  }
  // The last variant is the one that asks the least.
  if (kind == MOE_CPU || kind == MOE_VULKAN)
    return errors.back();
  Result<std::string> gpu = detectGpuTarget(options.gpu, kind);
  std::string_view tried = ranking.begin()->second->target()->string_view();
  if (!gpu || *gpu == tried)
    return errors.front();
  return makeError(errors.front().message, "; the code is for ", tried,
                   " and the GPU is ", *gpu, adviseFor(*gpu));
}

static Error explainMismatch(const Executables &executables,
                             const moe_context_options &options) {
  std::string subject = "the artifact is for " + listTargets(executables);
  auto kind = moe_device(options.device);
  if (options.vulkan)
    return makeError(subject,
                     " and not for Vulkan; compile with --target vulkan");
  if (kind == MOE_CPU)
    return makeError(subject,
                     " and not for the CPU; compile with --target cpu");
  Result<std::string> gpu = detectGpuTarget(options.gpu, kind);
  if (!gpu && kind == MOE_ANY_DEVICE &&
      std::ranges::all_of(executables, [&](const auto *executable) {
        return deviceKindOf(*executable) == deviceKindOf(*executables.front());
      }))
    gpu = detectGpuTarget(options.gpu, deviceKindOf(*executables.front()));
  if (!gpu)
    return makeError(subject, " and there is no GPU: ", gpu.error().message,
                     kind ? "" : "; compile with --target cpu to run here");
  return makeError(subject, " and the GPU is ", *gpu, adviseFor(*gpu));
}

Result<Choice> runtime::chooseDevice(const Executables &executables,
                                     const moe_context_options &options) {
  uint32_t wanted = options.vulkan ? MOE_VULKAN : options.device;
  for (moe_device kind : {MOE_CUDA, MOE_HIP, MOE_VULKAN, MOE_CPU}) {
    if (wanted != MOE_ANY_DEVICE && wanted != kind)
      continue;
    // A GPU that has code and fails is an error, not a reason to use the CPU.
    if (Ranking ranking = rank(executables, kind, options); !ranking.empty())
      return openBest(ranking, kind, options);
  }
  return explainMismatch(executables, options);
}
