#include "gpu/Pinning.h"

#include "moe/Support/HostMemory.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

using namespace moe;
using namespace moe::gpu;

/// Kernels read whole pieces of this size.
constexpr uint64_t pieceBytes = 16;
constexpr uint64_t copiedAtOnce = 32 << 20;

namespace {

/// Pinned memory, for all of a process's contexts and cards.
struct Pinned {
  Pinned(const Driver &driver, uint64_t bytes)
      : driver(driver), card(driver), bytes(bytes) {}
  Pinned(const Pinned &) = delete;
  ~Pinned() {
    if (host)
      card.call(isCopy ? driver.memFreeHost : driver.memHostUnregister, host);
  }

  const Driver &driver;
  /// The pages stay pinned only while the card that pinned them is open.
  Card card;
  uint64_t bytes;
  void *host = nullptr;
  bool isCopy = false;
  int users = 0;
};

/// A driver refuses to pin bytes twice.
struct Registry {
  using Key = std::tuple<const Driver *, const void *, uint64_t>;

  static Registry &get() {
    // Never destroyed: a program may release its layers while it exits.
    static auto *registry = new Registry;
    return *registry;
  }

  std::mutex mutex;
  std::map<Key, std::unique_ptr<Pinned>> entries;
  uint64_t bytes = 0;
};

} // namespace

/// Pinned pages can be neither swapped nor dropped, and Linux may go on
/// counting those of a file as available.
static Status checkRoom(uint64_t pinned, uint64_t more) {
  HostMemory memory = measureHostMemory();
  if (pinned + more <= memory.total - memory.total / 8 &&
      more + memory.total / 32 <= memory.available)
    return {};
  return makeError(
      "a GPU reads offloaded experts from pinned host memory, and ",
      (pinned + more) >> 20, " MiB of that would leave too little ",
      "of this machine's ", memory.total >> 20,
      " MiB; free some, or run the model on the CPU");
}

static bool pinInPlace(Pinned &pinned, const TensorData &data) {
  auto *host = const_cast<uint8_t *>(data.data());
  if (!host || reinterpret_cast<uintptr_t>(host) % pieceBytes ||
      data.size() % pieceBytes)
    return false;
  // A mapped file needs the second flag, which not every driver knows.
  for (unsigned flags : {mappedHostFlags | readOnlyHostFlag, mappedHostFlags})
    if (pinned.driver.check(pinned.card.call(pinned.driver.memHostRegister,
                                             host, data.size(), flags),
                            "pin")) {
      pinned.host = host;
      return true;
    }
  return false;
}

static Status pinCopy(Pinned &pinned, const TensorData &data) {
  void *host = nullptr;
  uint64_t bytes = (data.size() + pieceBytes - 1) / pieceBytes * pieceBytes;
  MOE_TRY(pinned.driver.check(
      pinned.card.call(pinned.driver.memHostAlloc, &host, bytes,
                       mappedHostFlags),
      "pin ", (std::to_string(bytes) + " bytes of host memory").c_str()));
  pinned.host = host;
  pinned.isCopy = true;
  std::vector<uint8_t> scratch;
  for (uint64_t first = 0; first < data.size(); first += copiedAtOnce) {
    uint64_t count = std::min(copiedAtOnce, data.size() - first);
    Result<const uint8_t *> piece = data.read(first, count, scratch);
    MOE_TRY(piece);
    std::memcpy(static_cast<uint8_t *>(host) + first, *piece, count);
  }
  return {};
}

/// The key of an entry that has one more user.
static Result<std::pair<Registry::Key, void *>>
acquire(const Driver &driver, int ordinal, const TensorData &data) {
  Registry &registry = Registry::get();
  std::lock_guard lock(registry.mutex);
  auto entry = registry.entries.find({&driver, data.data(), data.size()});
  if (entry == registry.entries.end()) {
    MOE_TRY(checkRoom(registry.bytes, data.size()));
    auto pinned = std::make_unique<Pinned>(driver, data.size());
    MOE_TRY(pinned->card.open(ordinal));
    if (!pinInPlace(*pinned, data))
      MOE_TRY(pinCopy(*pinned, data));
    // A copy has a key of its own, since its source may be freed or changed.
    Registry::Key key{&driver, pinned->host, data.size()};
    entry = registry.entries.emplace(key, std::move(pinned)).first;
    registry.bytes += data.size();
  }
  ++entry->second->users;
  return std::pair(entry->first, entry->second->host);
}

static void release(const Registry::Key &key) {
  // In a forked child the lock may be held for ever.
  if (std::get<const Driver *>(key)->isInherited())
    return;
  Registry &registry = Registry::get();
  std::lock_guard lock(registry.mutex);
  auto entry = registry.entries.find(key);
  if (--entry->second->users > 0)
    return;
  registry.bytes -= entry->second->bytes;
  registry.entries.erase(entry);
}

Result<std::shared_ptr<const void>>
gpu::pin(const Driver &driver, const Card &card, const TensorData &data) {
  if (driver.isInherited())
    return driver.check(Driver::inheritedError, "pin host memory").error();
  auto acquired = acquire(driver, card.ordinal(), data);
  MOE_TRY(acquired);
  std::shared_ptr<const void> owner(
      acquired->second,
      [key = acquired->first](const void *) { release(key); });
  void *address = nullptr;
  MOE_TRY(driver.check(
      card.call(driver.memHostGetDevicePointer, &address, acquired->second, 0),
      "map host memory for the GPU"));
  return std::shared_ptr<const void>(owner, address);
}
