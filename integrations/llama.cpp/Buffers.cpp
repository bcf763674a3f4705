#include "Buffers.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <set>

namespace moe::ggml {

namespace {
struct State {
  /// Guards the containers. Taken before `use`.
  std::recursive_mutex mutex;
  std::map<Buffer *, Watched> buffers;
  std::set<Backend *> readers;
  std::shared_mutex use;
  std::atomic<uint64_t> epoch = 0;
};
} // namespace

/// Never destroyed: a host may free its model from a static destructor.
static State &state = *new State;

/// A warm-up and an adapter may each cause one. More mean that graphs
/// alternate.
constexpr int maxRestorations = 3;

std::recursive_mutex &getBuffersMutex() { return state.mutex; }
std::map<Buffer *, Watched> &getWatched() { return state.buffers; }
std::shared_lock<std::shared_mutex> useWeights() {
  return std::shared_lock(state.use);
}
uint64_t getEpoch() { return state.epoch; }

void addReader(Backend *backend) {
  std::lock_guard lock(state.mutex);
  state.readers.insert(backend);
}

void removeReader(Backend *backend) {
  std::lock_guard lock(state.mutex);
  state.readers.erase(backend);
}

std::unique_lock<std::shared_mutex> beginChange() {
  std::unique_lock lock(state.use);
  for (Backend *backend : state.readers)
    api.backend_synchronize(backend);
  ++state.epoch;
  return lock;
}

static const Tensor *getOwner(const Tensor *tensor) {
  return tensor->viewSource ? tensor->viewSource : tensor;
}

Entry *findEntry(const Tensor *tensor) {
  tensor = getOwner(tensor);
  auto watched = state.buffers.find(tensor->buffer);
  if (watched == state.buffers.end())
    return nullptr;
  auto entry = watched->second.entries.find(tensor->name);
  return entry == watched->second.entries.end() ? nullptr : &entry->second;
}

Entry &getEntry(const Tensor *tensor) {
  return watch(tensor->buffer)
      .entries.try_emplace(tensor->name, Weight(const_cast<Tensor *>(tensor)))
      .first->second;
}

Status restoreTensor(const Tensor *tensor, bool mayMove) {
  Entry *entry = findEntry(tensor);
  if (!entry || !(entry->weight.isPacked() || entry->weight.isDisplaced()))
    return {};
  auto change = beginChange();
  entry->restorations += entry->weight.isPacked();
  if (entry->restorations >= maxRestorations && entry->refusal.empty())
    entry->refusal = "ggml keeps needing the weights in its own layout";
  return entry->weight.restore(
      state.buffers[getOwner(tensor)->buffer].stock.write, mayMove);
}

/// For functions of ggml that have no way to fail.
[[noreturn]] static void abortFor(const Error &error) {
  // Not to the log, which may be written by a thread that will not run again.
  std::fprintf(stderr, "moec: error: %s\n", error.message.c_str());
  std::abort();
}

void prepareWrite(const Tensor *tensor, size_t bytes) {
  std::lock_guard lock(state.mutex);
  Entry *entry = findEntry(tensor);
  if (!entry)
    return;
  if (Status status = restoreTensor(tensor, /*mayMove=*/false); !status)
    abortFor(status.error());
  if (entry->standIn) {
    auto change = beginChange();
    ++entry->standIn->version;
  }
  // A router's repacked form is made anew, and needs no file.
  if (bytes > entry->unwrittenBytes && isExpertMatrix(getOwner(tensor)))
    entry->refusal = "the weights no longer are the file's";
  entry->unwrittenBytes -= std::min<uint64_t>(bytes, entry->unwrittenBytes);
}

bool readDisplaced(const Tensor *tensor, void *data, size_t offset,
                   size_t bytes) {
  std::lock_guard lock(state.mutex);
  Entry *entry = findEntry(tensor);
  if (!entry || !entry->weight.isDisplaced())
    return false;
  Result<std::span<const uint8_t>> stored = entry->weight.getOriginal().read();
  if (!stored)
    abortFor(stored.error());
  std::memcpy(data, stored->data() + tensor->viewOffset + offset, bytes);
  return true;
}

static void readTensor(Buffer *buffer, const Tensor *tensor, void *data,
                       size_t offset, size_t size) {
  std::lock_guard lock(state.mutex);
  if (!readDisplaced(tensor, data, offset, size))
    state.buffers[buffer].stock.read(buffer, tensor, data, offset, size);
}

/// While the experts are displaced on the CPU, their views point into the file.
static Tensor prepareTarget(const Tensor *tensor, size_t bytes) {
  prepareWrite(tensor, bytes);
  Tensor target = *tensor;
  if (tensor->viewSource)
    target.data =
        static_cast<std::byte *>(tensor->viewSource->data) + tensor->viewOffset;
  return target;
}

static void writeTensor(Buffer *buffer, Tensor *tensor, const void *data,
                        size_t offset, size_t size) {
  std::unique_lock lock(state.mutex);
  Buffer stock = state.buffers[buffer].stock;
  // A buffer that cannot be read repacks what is written. That can wait until
  // ggml turns out to run the layer.
  if (Entry *entry = findEntry(tensor);
      entry && !stock.read && size == entry->unwrittenBytes) {
    entry->unwrittenBytes = 0;
    Status deferred = entry->weight.defer(static_cast<const uint8_t *>(data));
    if (deferred)
      return;
    entry->refusal = deferred.error().message;
  }
  Tensor target = prepareTarget(tensor, size);
  lock.unlock();
  stock.write(buffer, &target, data, offset, size);
}

static void fillTensor(Buffer *buffer, Tensor *tensor, uint8_t value,
                       size_t offset, size_t size) {
  std::lock_guard lock(state.mutex);
  Tensor target = prepareTarget(tensor, size);
  state.buffers[buffer].stock.fill(buffer, &target, value, offset, size);
}

static void clearBuffer(Buffer *buffer, uint8_t value) {
  std::lock_guard lock(state.mutex);
  Watched &watched = state.buffers[buffer];
  for (auto &[name, entry] : watched.entries) {
    Tensor *tensor = entry.weight.getTensor();
    prepareWrite(tensor, api.nbytes(tensor));
    if (watched.realBytes)
      watched.stock.fill(buffer, tensor, value, 0, api.nbytes(tensor));
  }
  size_t size = getSize(buffer);
  getSize(buffer) = watched.realBytes ? watched.realBytes : size;
  watched.stock.clear(buffer, value);
  getSize(buffer) = size;
}

static void freeBuffer(Buffer *buffer) {
  std::lock_guard lock(state.mutex);
  auto watched = state.buffers.extract(buffer);
  if (auto free = watched.mapped().stock.free)
    free(buffer);
}

bool isFollowed(const Tensor *tensor) {
  std::lock_guard lock(state.mutex);
  return findEntry(tensor);
}

void guardCopies(Buffer *buffer) {
  using CopyAll =
      bool (*)(Buffer *, const Tensor *const *, Tensor *const *, size_t);
  static const auto copy = buffer->copy;
  if (copy)
    buffer->copy = [](Buffer *self, const Tensor *source, Tensor *target) {
      return !isFollowed(source) && copy(self, source, target);
    };
  std::span<void *> slots = getBatchSlots(buffer);
  if (!findFunction("ggml_backend_tensor_copy_n") || !slots.back())
    return;
  static const auto copyAll = reinterpret_cast<CopyAll>(slots.back());
  CopyAll guarded = [](Buffer *self, const Tensor *const *sources,
                       Tensor *const *targets, size_t count) {
    return std::none_of(sources, sources + count, isFollowed) &&
           copyAll(self, sources, targets, count);
  };
  slots.back() = reinterpret_cast<void *>(guarded);
}

Watched &watch(Buffer *buffer) {
  auto [watched, isNew] = state.buffers.try_emplace(buffer, *buffer);
  if (!isNew)
    return watched->second;
  // ggml-cuda knows its buffers by `free`, so it will not copy straight from
  // this one.
  buffer->free = freeBuffer;
  buffer->write = writeTensor;
  buffer->clear = clearBuffer;
  if (buffer->read)
    buffer->read = readTensor;
  if (buffer->fill)
    buffer->fill = fillTensor;
  buffer->writeRows = buffer->readRows = nullptr;
  buffer->copy = nullptr;
  std::ranges::fill(getBatchSlots(buffer), nullptr);
  return watched->second;
}

} // namespace moe::ggml
