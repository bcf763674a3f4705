#include "Loading.h"

#include "Buffers.h"
#include "Helpers.h"
#include "Types.h"
#include "Vulkan/VulkanGpu.h"
#include "Weights.h"

namespace moe::ggml {

namespace {
struct HookedType {
  Device *device;
  decltype(BufferType::allocate) allocate;
  AllocatedSize getAllocatedSize;
  /// Null unless it is Vulkan's.
  const VulkanGpu *vulkan;
};

struct State {
  std::mutex mutex;
  std::map<BufferType *, HookedType> types;
  std::map<Device *, decltype(Device::getBufferType)> gpus;
  std::atomic<decltype(Buffer::initTensor)> initVulkanTensor = nullptr;
  Device *cpu = nullptr;
  decltype(Device::wrapMemory) wrapMemory = nullptr;
  decltype(Registration::findFunction) findCpuFunction = nullptr;
  std::atomic<void *> setThreads = nullptr;
};

/// The loader asks for the CPU's repacking buffer types unless told not to,
/// then which memory supports each weight, then for sizes, and allocates.
struct Loader {
  bool isChoosingMemory = false;
  bool mayRepack = false;
  /// The experts that it has measured for its next buffer of this type.
  BufferType *type = nullptr;
  std::map<const Tensor *, uint64_t> bytes;
  /// Keeps their files from being parsed again for each.
  std::vector<Original> latest;
};
} // namespace

/// Never destroyed: a host may free its model from a static destructor.
static State &state = *new State;
static thread_local Loader loader;

/// A GPU's type of pinned memory borrows functions from the CPU's usual type,
/// and with them our hooks.
static HookedType lookUp(BufferType *type) {
  std::lock_guard lock(state.mutex);
  auto known = state.types.find(type);
  return known != state.types.end()
             ? known->second
             : state.types.at(api.backend_dev_buffer_type(state.cpu));
}

static Buffer *allocate(BufferType *type, size_t bytes);

void noteSupportQuery() { loader.mayRepack &= loader.isChoosingMemory; }

static bool isWorthFollowing(const Tensor *tensor) {
  return isExpertMatrix(tensor) && !tensor->viewSource && hasKnownType(tensor);
}

static size_t getAllocatedSize(BufferType *type, const Tensor *tensor) {
  HookedType hooked = lookUp(type);
  size_t size = hooked.getAllocatedSize ? hooked.getAllocatedSize(type, tensor)
                                        : api.nbytes(tensor);
  loader.isChoosingMemory = false;
  // The tensors that --fit only measures have a buffer.
  if (type->allocate != allocate || tensor->buffer || tensor->data ||
      !isWorthFollowing(tensor))
    return size;
  if (std::exchange(loader.type, type) != type)
    loader.bytes.clear();
  loader.latest = Original::findCandidates(tensor);
  if (!loader.latest.empty()) {
    if (hooked.vulkan)
      size = std::max(size, hooked.vulkan->findRoomFor(tensor, hooked.device));
    size_t alignment = api.backend_buft_get_alignment(type);
    loader.bytes[tensor] = (size + alignment - 1) / alignment * alignment;
  }
  return size;
}

/// ggml has counted on one piece of memory, and has got it without the experts.
static Status relocate(Watched &watched, Tensor *tensor, Weight *experts) {
  BufferType *type = api.backend_buffer_get_type(tensor->buffer);
  size_t size = api.backend_buft_get_alloc_size(type, tensor);
  size_t alignment = api.backend_buft_get_alignment(type);
  size_t offset = (watched.usedBytes + alignment - 1) / alignment * alignment;
  if (size == 0 || (!experts && offset + size <= watched.realBytes)) {
    tensor->data =
        static_cast<std::byte *>(api.backend_buffer_get_base(tensor->buffer)) +
        offset;
    watched.usedBytes = offset + size;
    return {};
  }
  Result<Memory> memory = Memory::allocate(lookUp(type).device, size);
  MOE_TRY(memory);
  (experts ? *experts : getEntry(tensor).weight).moveTo(std::move(*memory));
  return {};
}

static int initTensor(Buffer *buffer, Tensor *tensor) {
  std::lock_guard lock(getBuffersMutex());
  Watched &watched = watch(buffer);
  Entry *entry = nullptr;
  if (api.backend_buffer_get_usage(buffer) != computeUsage &&
      isWorthFollowing(tensor)) {
    entry = &getEntry(tensor);
    bool hasRoom = lookUp(api.backend_buffer_get_type(buffer)).vulkan;
    entry->weight.noteLoading(hasRoom ? loader.bytes[tensor] : 0);
    if (!api.backend_buffer_is_host(buffer))
      entry->unwrittenBytes = api.nbytes(tensor);
    if (!watched.isOnGpu && !loader.mayRepack &&
        api.blck_size(tensor->type) > 1)
      entry->refusal = "repacking is switched off, as by --no-repack";
    loader = {.mayRepack = loader.mayRepack};
  }
  if (watched.realBytes && !tensor->viewSource &&
      !relocate(watched, tensor, entry ? &entry->weight : nullptr))
    return outOfMemory;
  return watched.stock.initTensor ? watched.stock.initTensor(buffer, tensor)
                                  : success;
}

static Watched &follow(Buffer *buffer) {
  std::lock_guard lock(getBuffersMutex());
  Watched &watched = watch(buffer);
  buffer->initTensor = initTensor;
  return watched;
}

/// ggml cuts a model into many of Vulkan's buffers, so the experts that it has
/// measured do not tell which of these will hold any.
static int initVulkanTensor(Buffer *buffer, Tensor *tensor) {
  auto stock = state.initVulkanTensor.load();
  if (api.backend_buffer_get_usage(buffer) == computeUsage ||
      !isWorthFollowing(tensor))
    return stock ? stock(buffer, tensor) : success;
  buffer->initTensor = stock;
  follow(buffer).isOnGpu = true;
  return initTensor(buffer, tensor);
}

Buffer *allocateAsStock(Device *device, size_t bytes) {
  BufferType *type = api.backend_dev_buffer_type(device);
  return lookUp(type).allocate(type, bytes);
}

static Buffer *allocate(BufferType *type, size_t bytes) {
  HookedType hooked = lookUp(type);
  if (hooked.vulkan) {
    Buffer *buffer = hooked.allocate(type, bytes);
    if (!buffer)
      return nullptr;
    guardCopies(buffer);
    state.initVulkanTensor =
        std::exchange(buffer->initTensor, initVulkanTensor);
    return buffer;
  }
  bool isOnGpu = isGpu(hooked.device);
  if (isOnGpu)
    weights::makeRoom(hooked.device, bytes);
  if (loader.type != type || loader.bytes.empty())
    return hooked.allocate(type, bytes);

  // On a GPU each matrix gets memory of its own, which can be exchanged for a
  // larger one once an artifact has told how much the repacked form takes.
  uint64_t expertBytes = 0;
  for (auto [tensor, size] : std::exchange(loader.bytes, {}))
    expertBytes += size;
  bool isSplit =
      isOnGpu && expertBytes <= bytes && canSpare(hooked.device, bytes);
  size_t realBytes = isSplit ? std::max<size_t>(bytes - expertBytes, 1) : bytes;
  Buffer *buffer = hooked.allocate(type, realBytes);
  if (!buffer)
    return nullptr;
  Watched &watched = follow(buffer);
  watched.isOnGpu = isOnGpu;
  if (isSplit) {
    watched.realBytes = realBytes;
    getSize(buffer) = bytes;
  }
  return buffer;
}

static void hookType(BufferType *type, Device *device) {
  std::lock_guard lock(state.mutex);
  if (state.types.contains(type))
    return;
  HookedType &hooked = state.types[type] = {device, type->allocate};
  if (isVulkan(device)) {
    VulkanGpu::hook(type);
    Result<const VulkanGpu *> gpu = VulkanGpu::of(type);
    if (!gpu)
      return;
    hooked.vulkan = *gpu;
  }
  hooked.allocate = std::exchange(type->allocate, allocate);
  hooked.getAllocatedSize =
      std::exchange(getAllocatedSizeSlot(type), getAllocatedSize);
}

/// Asking for this opens a Vulkan device, so it waits until llama.cpp does.
static BufferType *getGpuBufferType(Device *gpu) {
  std::unique_lock lock(state.mutex);
  auto stock = state.gpus.at(gpu);
  lock.unlock();
  BufferType *type = stock(gpu);
  hookType(type, gpu);
  return type;
}

/// A mapped model's buffers come from here.
static Buffer *wrapMemory(Device *cpu, void *data, size_t bytes,
                          size_t largest) {
  Buffer *buffer = state.wrapMemory(cpu, data, bytes, largest);
  if (!buffer)
    return nullptr;
  // An adapter's loader also asks for the repacking types, and allocates here.
  hookType(api.backend_buffer_get_type(buffer), cpu);
  follow(buffer);
  return buffer;
}

static void setThreads(Backend *cpu, int threads) {
  Helpers::noteCpu(cpu);
  reinterpret_cast<decltype(&setThreads)>(state.setThreads.load())(cpu,
                                                                   threads);
}

static void *findCpuFunction(Registration *registration, const char *name) {
  void *function = state.findCpuFunction(registration, name);
  std::string_view wanted = function && name ? name : "";
  if (wanted == "ggml_backend_set_n_threads") {
    state.setThreads = function;
    return reinterpret_cast<void *>(&setThreads);
  }
  if (wanted != "ggml_backend_dev_get_extra_bufts")
    return function;
  loader.isChoosingMemory = loader.mayRepack = true;
  auto list = reinterpret_cast<BufferType **(*)(Device *)>(function);
  for (BufferType **type = list(state.cpu); type && *type; ++type)
    hookType(*type, state.cpu);
  return function;
}

void hookLoading(Device *device) {
  if (isGpu(device)) {
    std::lock_guard lock(state.mutex);
    state.gpus[device] = std::exchange(device->getBufferType, getGpuBufferType);
    return;
  }
  hookType(api.backend_dev_buffer_type(device), device);
  if (state.cpu)
    return;
  state.cpu = device;
  state.wrapMemory = std::exchange(device->wrapMemory, wrapMemory);
  state.findCpuFunction = std::exchange(
      api.backend_dev_backend_reg(device)->findFunction, findCpuFunction);
}

} // namespace moe::ggml
