#include "core/CacheShape.h"

#include <algorithm>

using namespace moe;
using namespace moe::runtime;

/// Each miss passes over the whole directory. No model has this many experts.
constexpr uint64_t mostKeptSlots = 1 << 20;

bool runtime::offloads(const schema::Executable &executable) {
  return std::any_of(
      executable.programs()->begin(), executable.programs()->end(),
      [](const auto *program) { return findOffloaded(*program); });
}

Status runtime::checkCacheOptions(const moe_context_options &options,
                                  const schema::Artifact &artifact) {
  double percent = options.expert_cache_percent;
  if (!(percent >= 0 && percent <= 100))
    return makeError("the expert cache must be from 0% to 100%, but is ",
                     percent, "%");
  if (percent && options.expert_cache_bytes)
    return makeError("give the expert cache in bytes or in percent, not both");
  if (percent && options.expert_cache_memory)
    return makeError("give the size of the expert cache's memory in bytes");
  if (reinterpret_cast<uintptr_t>(options.expert_cache_memory) % 128)
    return makeError("the expert cache's memory is not aligned to 128 bytes");
  if ((percent || options.expert_cache_bytes) &&
      !offloads(*artifact.executables()->Get(0)))
    return makeError("the artifact keeps all experts on its device, so it has "
                     "no cache; compile with --offload");
  return {};
}

static uint64_t countExperts(const schema::Program &program) {
  const schema::Weight *weight = findOffloaded(program);
  return weight ? weight->shape()->Get(0) : 0;
}

uint64_t runtime::countSlots(const schema::Program &program, uint32_t tokens) {
  const schema::Cache *needs = program.cache();
  if (!needs)
    return 0;
  return std::min<uint64_t>(
      evaluate(*needs->uses(), std::min(tokens, program.chunk_tokens())),
      needs->experts());
}

CacheShape::CacheShape(std::span<const schema::Executable *const> executables,
                       const moe_context_options &options, uint32_t maxTokens) {
  std::vector<const schema::Program *> programs;
  uint64_t experts = 0;
  for (const schema::Executable *executable : executables) {
    programs.insert(programs.end(), executable->programs()->begin(),
                    executable->programs()->end());
    for (const schema::Layer *layer : *executable->layers())
      experts += countExperts(programOf(*executable, *layer));
  }
  uint64_t mostExperts = 0;
  for (const schema::Program *program : programs) {
    mostExperts = std::max(mostExperts, countExperts(*program));
    const schema::Cache *needs = program->cache();
    slotBytes = std::max(slotBytes, needs ? needs->slot_bytes()
                                          : offloadedExpertBytes(*program));
    if (!needs)
      continue;
    entryBytes = std::max<uint64_t>(entryBytes, needs->entry_bytes());
    forecastBytes = std::max(forecastBytes, needs->forecast_bytes());
  }
  if (options.expert_cache_layers)
    experts = options.expert_cache_layers * mostExperts;
  keptSlots = options.expert_cache_bytes && slotBytes
                  ? options.expert_cache_bytes / slotBytes
                  : uint64_t(options.expert_cache_percent * experts / 100);
  keptSlots = std::min({keptSlots, experts, mostKeptSlots});

  auto slotsFor = [&](uint32_t tokens) {
    uint64_t most = 0;
    for (const schema::Program *program : programs)
      most = std::max(most, countSlots(*program, tokens));
    return most;
  };
  longestRun = options.expert_cache_tokens
                   ? std::min(options.expert_cache_tokens, maxTokens)
                   : maxTokens;
  allSlots = std::max(keptSlots, slotsFor(longestRun));
  if (slotsFor(maxTokens) <= allSlots)
    longestRun = maxTokens;
  while (longestRun < maxTokens && slotsFor(longestRun + 1) <= allSlots)
    ++longestRun;
}
