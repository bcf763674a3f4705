#include "Offloader.h"

#include "Buffers.h"
#include "Cache.h"
#include "Compiler.h"
#include "Report.h"
#include "Types.h"
#include "moe/Support/ByteSize.h"

#include <algorithm>

namespace moe::ggml {

/// Never destroyed: a host may free its model from a static destructor.
static auto &offloaders = *new std::map<Device *, std::weak_ptr<Offloader>>;
/// With a tensor's name, it names the part of llama.cpp's cache for that
/// tensor.
constexpr const char *bankPrefix = "moe_cache.";

std::shared_ptr<Offloader> Offloader::find(Device *gpu) {
  std::lock_guard lock(getBuffersMutex());
  return offloaders[gpu].lock();
}

std::shared_ptr<Offloader>
Offloader::share(Device *gpu, const moe_context_options &options) {
  std::lock_guard lock(getBuffersMutex());
  std::shared_ptr<Offloader> offloader = find(gpu);
  if (!offloader)
    offloaders[gpu] = offloader = std::make_shared<Offloader>(gpu, options);
  return offloader;
}

Offloader::Offloader(Device *gpu, const moe_context_options &options)
    : gpu(gpu), least(options) {
  least.gpu_only = isSwitchedOn("MOE_GPU_ONLY") || options.device != MOE_CUDA;
  least.threads = 1;
  current = least;
}

Offloader::~Offloader() {
  std::lock_guard lock(getBuffersMutex());
  if (loan)
    loan->free = freeLoan;
}

bool Offloader::hasRoomFor(const Tensor *product) {
  if (yieldsToLlama)
    return false;
  // The first long graph is only measured, and shows the blocks to compile.
  int64_t tokens = std::min<int64_t>(product->extents[2], artifactTokens);
  if (tokens <= longestRun || contexts.empty())
    return true;
  if (isSized && wasFinal)
    return false;
  // A guess will do: a cache that turns out smaller takes the batch in parts.
  constexpr int matricesWithGrowth = 4;
  const Tensor *matrices = product->sources[0];
  uint64_t bytes =
      std::min(matrices->extents[2], tokens * product->extents[1]) *
      matrices->strides[2] * matricesWithGrowth;
  return canAfford(bytes);
}

bool Offloader::canAfford(uint64_t bytes) const {
  uint64_t lent = loan ? api.backend_buffer_get_size(loan) : 0;
  return bytes <= lent || canSpare(gpu, bytes - lent);
}

void Offloader::endLoan() {
  if (!loan)
    return;
  (void)shrink();
  loan->free = freeLoan;
  // llama.cpp counts on slots of zeros.
  api.backend_buffer_clear(std::exchange(loan, nullptr), 0);
}

bool Offloader::replacesLlamasCache(const Tensor *op) {
  const Tensor *bank = op->sources[0];
  if (!hasInName(bank, bankPrefix) || !bank->data)
    return false;
  std::lock_guard lock(getBuffersMutex());
  // Its memory cannot be divided, so one cache serves all layers.
  if (!yieldsToLlama &&
      (refusedBanks.contains(bank->name) || !hasKnownType(bank))) {
    log(api.backend_dev_name(gpu) +
        std::string(": left the experts in host memory to llama.cpp's cache, "
                    "since moec cannot take them all"));
    yieldsToLlama = true;
    endLoan();
    (void)shrink();
  }
  if (yieldsToLlama || loan)
    return !yieldsToLlama;
  loan = bank->buffer;
  isSized = false;
  freeLoan = std::exchange(loan->free, [](Buffer *buffer) {
    std::lock_guard lock(getBuffersMutex());
    for (auto &[device, known] : offloaders)
      if (auto offloader = known.lock();
          offloader && offloader->loan == buffer) {
        offloader->endLoan();
        buffer->free(buffer);
      }
  });
  return true;
}

void Offloader::refuse(std::span<StandIn *const> standIns,
                       const std::string &reason) {
  std::lock_guard lock(getBuffersMutex());
  for (StandIn *standIn : standIns) {
    if (standIn->refusal.empty())
      standIn->refusal = reason;
    refusedBanks.insert(bankPrefix + std::string(standIn->tensor.name));
  }
}

Status Offloader::resize(const moe_context_options &wanted) {
  if (contexts.empty())
    return {};
  auto change = beginChange();
  moe_context *context = contexts.begin()->second;
  Status status = toStatus(moe_context_set_expert_cache(context, &wanted));
  current = status ? wanted : least;
  if (!status)
    MOE_TRY(toStatus(moe_context_set_expert_cache(context, &least)));
  moe_expert_cache_info info{sizeof info};
  MOE_TRY(toStatus(moe_context_expert_cache(context, &info)));
  longestRun = info.longest_run;
  ownsSlots =
      !current.expert_cache_memory || info.bytes > current.expert_cache_bytes;
  return status;
}

Status Offloader::shrink() {
  isSized = false;
  return current.expert_cache_layers ? resize(least) : Status();
}

void Offloader::makeRoom(uint64_t bytes) {
  std::lock_guard lock(getBuffersMutex());
  // ggml draws on the margin as it runs, so a little less is no reason.
  if (ownsSlots && measureFreeBytes(gpu) < bytes + gpuMargin / 2)
    (void)shrink();
}

Result<moe_context *>
Offloader::getContext(const std::shared_ptr<const Program> &program) {
  std::lock_guard lock(getBuffersMutex());
  if (auto known = contexts.find(program); known != contexts.end())
    return static_cast<moe_context *>(known->second);
  MOE_TRY(shrink());
  moe_context_options options = least;
  if (!contexts.empty())
    options.expert_cache_of = contexts.begin()->second;
  auto change = beginChange();
  ContextHandle &context = contexts[program];
  Status status = toStatus(
      moe_context_create(program->entry.artifact, &options, context.out()));
  if (status)
    return static_cast<moe_context *>(context);
  contexts.erase(program);
  return status.error();
}

Result<std::shared_ptr<BoundLayer>>
Offloader::bind(const Block &block, moe_context *context,
                std::vector<const void *> addresses) {
  std::lock_guard lock(getBuffersMutex());
  auto layer = std::make_shared<BoundLayer>();
  for (const Tensor *weight : block.weights)
    if (StandIn *standIn = StandIn::of(weight)) {
      layer->version += standIn->version;
      layer->expertBytes += isExpertMatrix(weight) ? api.nbytes(weight) : 0;
    }
  std::shared_ptr<BoundLayer> known = layers[block.experts].lock();
  if (known && known->addresses == addresses &&
      known->version == layer->version)
    return known;

  auto change = beginChange();
  MOE_TRY(toStatus(moe_layer_bind_packed(
      context, 0, addresses.data(), addresses.size(), layer->handle.out())));
  layer->addresses = std::move(addresses);
  layers[block.experts] = layer;
  isSized = isSized && known;
  return layer;
}

Result<moe_context_options> Offloader::chooseSize(uint64_t allBytes) const {
  moe_context_options options = least;
  options.expert_cache_layers = layers.size();
  uint64_t free = measureFreeBytes(gpu);
  options.expert_cache_bytes = free - std::min(free, gpuMargin);
  // Long batches get spare slots, if there is room for a layer and its growth.
  if (!layers.empty() && canAfford(2 * allBytes / layers.size()))
    options.expert_cache_tokens = artifactTokens;
  if (loan) {
    options.expert_cache_memory = api.backend_buffer_get_base(loan);
    options.expert_cache_bytes = api.backend_buffer_get_size(loan);
    return options;
  }
  if (const char *given = getSetting("MOE_EXPERT_CACHE")) {
    Result<int64_t> bytes = parseByteSize(given);
    if (!bytes)
      return makeError("MOE_EXPERT_CACHE: ", bytes.error().message);
    options.expert_cache_bytes =
        std::min<uint64_t>(*bytes, options.expert_cache_bytes);
  }
  return options;
}

Status Offloader::takeFreeMemory(bool isFinal) {
  if (isSized && wasFinal >= isFinal)
    return {};
  std::lock_guard lock(getBuffersMutex());
  if ((isSized && wasFinal >= isFinal) || yieldsToLlama)
    return {};
  MOE_TRY(shrink());
  std::erase_if(layers, [](auto &entry) { return entry.second.expired(); });
  uint64_t allBytes = 0;
  for (auto &[experts, layer] : layers)
    if (auto bound = layer.lock())
      allBytes += bound->expertBytes;
  Result<moe_context_options> options = chooseSize(allBytes);
  MOE_TRY(options);
  // With less than was asked for, it is only slower.
  (void)resize(*options);
  wasFinal = isFinal;
  isSized = true;
  if (!isFinal)
    return {};

  moe_expert_cache_info info{sizeof info};
  MOE_TRY(toStatus(moe_context_expert_cache(contexts.begin()->second, &info)));
  std::ostringstream line;
  line << api.backend_dev_name(gpu) << ": keeps " << info.kept_experts
       << " experts in a cache of " << (info.bytes >> 20) << " MiB, for "
       << (allBytes >> 20) << " MiB in host memory";
  if (longestRun < artifactTokens)
    line << "; there is no room for batches of over " << longestRun
         << " tokens";
  if (std::exchange(lastLogged, line.str()) != line.str())
    log(lastLogged);
  return {};
}

Result<int> Offloader::run(Backend *backend, void *stream,
                           const Helpers::Enqueue &enqueue) {
  std::lock_guard lock(turn);
  if (Backend *last = std::exchange(lastUser, backend); last && last != backend)
    api.backend_synchronize(last);
  return least.gpu_only
             ? enqueue()
             : helpers.run(contexts.begin()->second, stream, enqueue);
}

void Offloader::leave(Backend *backend) {
  std::lock_guard lock(turn);
  if (lastUser == backend)
    lastUser = nullptr;
}

} // namespace moe::ggml
