#include "core/ExpertCache.h"

#include "moe/Artifact/ExpertCache.h"
#include "moe/Support/Checked.h"

#include <algorithm>
#include <cstring>

using namespace moe;
using namespace moe::runtime;

/// Each miss passes over the whole directory. No model has this many experts.
constexpr uint64_t mostKeptSlots = 1 << 20;

const schema::Weight *runtime::findOffloaded(const schema::Program &program) {
  for (const schema::Weight *weight : *program.weights())
    if (weight->offloaded())
      return weight;
  return nullptr;
}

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

CacheShape::CacheShape(const schema::Executable &executable,
                       const moe_context_options &options, uint32_t maxTokens) {
  uint64_t mostExperts = 0;
  for (const schema::Program *program : *executable.programs()) {
    mostExperts = std::max(mostExperts, countExperts(*program));
    const schema::Cache *needs = program->cache();
    if (!needs) {
      slotBytes = std::max(slotBytes, offloadedExpertBytes(*program));
      continue;
    }
    slotBytes = std::max(slotBytes, needs->slot_bytes());
    entryBytes = std::max<uint64_t>(entryBytes, needs->entry_bytes());
    uint64_t uses =
        evaluate(*needs->uses(), std::min(maxTokens, program->chunk_tokens()));
    allSlots = std::max(allSlots, std::min<uint64_t>(uses, needs->experts()));
  }
  uint64_t experts = 0;
  for (const schema::Layer *layer : *executable.layers())
    experts += countExperts(*executable.programs()->Get(layer->program()));
  if (options.expert_cache_layers)
    experts = options.expert_cache_layers * mostExperts;

  keptSlots = options.expert_cache_bytes && slotBytes
                  ? options.expert_cache_bytes / slotBytes
                  : uint64_t(options.expert_cache_percent * experts / 100);
  keptSlots = std::min({keptSlots, experts, mostKeptSlots});
  allSlots = std::max(allSlots, keptSlots);
}

template <typename Header>
static Result<Device::Memory>
allocateState(Device &device, const Header &header, uint64_t bytes) {
  auto memory = device.allocate(bytes);
  MOE_TRY(memory);
  std::vector<uint8_t> contents(bytes);
  std::memcpy(contents.data(), &header, sizeof header);
  MOE_TRY(device.write(memory->get(), contents.data(), bytes));
  return memory;
}

Result<std::unique_ptr<ExpertCache>>
ExpertCache::create(Device &device, const CacheShape &shape) {
  std::unique_ptr<ExpertCache> cache(new ExpertCache(device, shape));
  auto slots = device.allocate(
      (Checked(shape.allSlots) * shape.slotBytes).get().value_or(INT64_MAX));
  if (!slots)
    return makeError(
        "the expert cache does not fit: ", slots.error().message,
        shape.allSlots > shape.keptSlots
            ? "; a run needs room for all the experts that it may use, so "
              "lower the maximum token count"
            : "; choose a smaller cache");
  cache->slots = std::move(*slots);
  auto directory = allocateState(
      device,
      DirectoryHeader{int64_t(shape.slotBytes), int32_t(shape.keptSlots)},
      sizeof(DirectoryHeader) + shape.keptSlots * shape.entryBytes);
  MOE_TRY(directory);
  cache->directory = std::move(*directory);
  return cache;
}

Result<Device::Memory> ExpertCache::addLayer(const schema::Cache &needs) {
  if (nextKey + needs.experts() > INT32_MAX)
    return makeError("the context has bound 2^31 experts; create a new one");
  HistoryHeader header{
      int32_t(std::exchange(nextKey, nextKey + needs.experts()))};
  return allocateState(device, header, needs.history_bytes());
}

Result<moe_expert_cache_info> ExpertCache::describe() const {
  DirectoryHeader header;
  MOE_TRY(device.read(&header, directory.get(), sizeof header));
  return moe_expert_cache_info{.size = sizeof(moe_expert_cache_info),
                               .bytes = shape.allSlots * shape.slotBytes,
                               .kept_experts = shape.keptSlots,
                               .uses = uint64_t(header.uses),
                               .hits = uint64_t(header.uses - header.misses),
                               .bytes_moved = uint64_t(header.bytesMoved)};
}
