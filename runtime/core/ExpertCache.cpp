#include "core/ExpertCache.h"

#include "core/Context.h"
#include "moe/Support/Checked.h"

#include <algorithm>
#include <bit>
#include <cstring>

using namespace moe;
using namespace moe::runtime;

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

Result<std::shared_ptr<ExpertCache>>
ExpertCache::create(std::shared_ptr<Device> device,
                    const moe_context_options &options) {
  auto link = device->openLink();
  MOE_TRY(link);
  auto cache = std::make_shared<ExpertCache>();
  cache->device = std::move(device);
  cache->link = std::move(*link);
  cache->options = options;
  return cache;
}

Status ExpertCache::serve(const Context &context, int32_t gpu) {
  if (gpu != options.gpu ||
      (!executables.empty() &&
       deviceKindOf(*executables[0]) != deviceKindOf(*context.executable)))
    return makeError("the cache of experts is on another GPU");
  artifacts.push_back(context.artifact);
  executables.push_back(context.executable);
  maxTokens = std::max(maxTokens, context.maxTokens);
  Status status = reshape();
  if (!status && executables.size() > 1) {
    executables.pop_back();
    (void)reshape();
  }
  return status;
}

Status ExpertCache::configure(const moe_context_options &wanted) {
  moe_context_options before = std::exchange(options, wanted);
  options.gpu = before.gpu;
  options.threads = before.threads;
  return reshape();
}

Status ExpertCache::reshape() {
  CacheShape wanted(executables, options, maxTokens);
  if (wanted == shape && callersSlots == options.expert_cache_memory)
    return {};
  callersSlots = options.expert_cache_memory;
  shape = {};
  directory = {};
  slots = {};
  forecast = {};
  uint64_t lentSlots = callersSlots ? wanted.keptSlots : 0;
  auto allocated =
      device->allocate((Checked(wanted.allSlots - lentSlots) * wanted.slotBytes)
                           .get()
                           .value_or(INT64_MAX));
  if (!allocated)
    return makeError(
        "the expert cache does not fit: ", allocated.error().message,
        wanted.allSlots > wanted.keptSlots
            ? "; a run needs room for all the experts that it may use, so "
              "lower the maximum token count"
            : "; choose a smaller cache");
  slots = std::move(*allocated);
  allocated = device->allocate(wanted.forecastBytes);
  MOE_TRY(allocated);
  forecast = std::move(*allocated);
  DirectoryHeader header{.slotBytes = int64_t(wanted.slotBytes),
                         .keptSlots = int32_t(wanted.keptSlots)};
  header.spareOffset = callersSlots ? std::bit_cast<int64_t>(slots.get()) -
                                          std::bit_cast<int64_t>(callersSlots)
                                    : header.keptSlots * header.slotBytes;
  allocated = allocateState(*device, header,
                            sizeof(DirectoryHeader) +
                                wanted.keptSlots * wanted.entryBytes);
  MOE_TRY(allocated);
  directory = std::move(*allocated);
  shape = wanted;
  return {};
}

/// In seconds for each byte. A kernel reads pinned memory as fast as this copy.
Result<float> ExpertCache::measureLink() {
  constexpr uint64_t bytes = 8 << 20;
  Result<Mapped> source = link->allocate(bytes);
  MOE_TRY(source);
  std::memset(source->onHost, 1, bytes);
  auto target = device->allocate(bytes);
  MOE_TRY(target);
  using Clock = std::chrono::steady_clock;
  Clock::duration best = Clock::duration::max();
  // An idle card needs a while to speed its link up.
  for (Clock::time_point end = Clock::now() + std::chrono::milliseconds(30);
       Clock::now() < end;) {
    Clock::time_point start = Clock::now();
    MOE_TRY(device->write(target->get(), source->onHost, bytes));
    best = std::min(best, Clock::now() - start);
  }
  return std::chrono::duration<float>(best).count() / bytes;
}

HostWorker *ExpertCache::enlistWorker(const schema::Executable &executable) {
  uint64_t bytes = 0;
  for (const schema::Program *program : *executable.programs())
    if (program->cache())
      bytes = std::max(bytes, program->cache()->mailbox_bytes());
  if (bytes <= mailboxBytes)
    return worker.get();
  Result<Mapped> mailbox = link->allocate(bytes);
  if (!mailbox)
    return nullptr;
  if (worker) {
    worker->setMailbox(*mailbox);
  } else {
    Result<float> linkCost = measureLink();
    auto started = linkCost
                       ? HostWorker::start(*mailbox, *linkCost, options.threads)
                       : linkCost.error();
    if (!started || !link->awaitZero(mailbox->onDevice, nullptr) ||
        !device->synchronize())
      return nullptr;
    worker = std::move(*started);
  }
  mailboxBytes = bytes;
  return worker.get();
}

Result<ExpertCache::History> ExpertCache::addLayer(const schema::Cache &needs,
                                                   bool isShared) {
  if (nextKey + needs.experts() > INT32_MAX)
    return makeError("the context has bound 2^31 experts; create a new one");
  HistoryHeader header{
      .firstKey = int32_t(std::exchange(nextKey, nextKey + needs.experts())),
      .isShared = isShared};
  auto memory = allocateState(*device, header, needs.history_bytes());
  MOE_TRY(memory);
  return History{header.firstKey, std::move(*memory)};
}

Status ExpertCache::checkRoom(const schema::Program &program,
                              uint32_t tokens) const {
  if (countSlots(program, tokens) <= shape.allSlots)
    return {};
  return makeError("too many tokens: ", tokens,
                   ", and the expert cache has room for ", shape.longestRun,
                   "; raise expert_cache_tokens");
}

void *ExpertCache::getAddress(schema::Space space) const {
  if (space == schema::Space::Mailbox)
    return worker ? worker->getMailboxOnDevice() : nullptr;
  if (space == schema::Space::Slots)
    return callersSlots ? callersSlots : slots.get();
  return (space == schema::Space::Directory ? directory : forecast).get();
}

Result<moe_expert_cache_info> ExpertCache::describe() const {
  DirectoryHeader header;
  if (directory)
    MOE_TRY(device->read(&header, directory.get(), sizeof header));
  return moe_expert_cache_info{
      .size = sizeof(moe_expert_cache_info),
      .bytes = shape.allSlots * shape.slotBytes,
      .kept_experts = shape.keptSlots,
      .uses = uint64_t(header.uses),
      // What is foreseen counts as a miss, even if nobody uses it.
      .hits = uint64_t(std::max<int64_t>(header.uses - header.misses, 0)),
      .bytes_moved = uint64_t(header.bytesMoved),
      .computed_on_cpu = uint64_t(header.computedOnCpu),
      .longest_run = shape.longestRun};
}
