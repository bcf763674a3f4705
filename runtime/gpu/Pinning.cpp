#include "gpu/Pinning.h"

#include "moe/Support/MappedFile.h"

#include <algorithm>
#include <map>
#include <mutex>

using namespace moe;
using namespace moe::gpu;
using runtime::Mapped;

namespace {

struct Pinned {
  Pinned(const Driver &driver, uint64_t bytes, bool isAllocated)
      : driver(driver), card(driver), bytes(bytes), isAllocated(isAllocated) {}
  Pinned(const Pinned &) = delete;
  ~Pinned() {
    if (host)
      card.call(isAllocated ? driver.memFreeHost : driver.memHostUnregister,
                host);
  }

  const Driver &driver;
  /// The pages stay pinned only while the card that pinned them is open.
  Card card;
  runtime::PinnedBytes bytes;
  bool isAllocated;
  void *host = nullptr;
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
};

} // namespace

static Result<Mapped> map(const Driver &driver, const Card &card,
                          std::shared_ptr<const void> owner, const void *host) {
  auto *onHost = static_cast<std::byte *>(const_cast<void *>(host));
  void *onDevice = nullptr;
  MOE_TRY(driver.check(
      card.call(driver.memHostGetDevicePointer, &onDevice, onHost, 0),
      "map host memory for the GPU"));
  return Mapped{std::move(owner), onHost, static_cast<std::byte *>(onDevice)};
}

Result<Mapped> gpu::allocatePinned(const Driver &driver, const Card &card,
                                   uint64_t bytes) {
  auto pinned = std::make_shared<Pinned>(driver, bytes, /*isAllocated=*/true);
  MOE_TRY(pinned->card.open(card.ordinal()));
  void *host = nullptr;
  MOE_TRY(driver.check(
      card.call(driver.memHostAlloc, &host, bytes, mappedHostFlags), "pin ",
      (std::to_string(bytes) + " bytes of host memory").c_str()));
  pinned->host = host;
  return map(driver, card, pinned, host);
}

static void release(const Registry::Key &key) {
  // In a forked child the lock may be held for ever.
  if (std::get<const Driver *>(key)->isInherited())
    return;
  Registry &registry = Registry::get();
  std::lock_guard lock(registry.mutex);
  if (auto entry = registry.entries.find(key); --entry->second->users == 0)
    registry.entries.erase(entry);
}

/// Bytes that the caller has pinned stay so. Those that we have for another
/// tensor may not.
static Result<Mapped> mapCallersPins(const Driver &driver, const Card &card,
                                     const TensorData &data) {
  for (const auto &[key, pinned] : Registry::get().entries)
    if (auto *begin = static_cast<const uint8_t *>(pinned->host);
        begin < data.data() + data.size() &&
        data.data() < begin + pinned->bytes.count)
      return Error{};
  Result<Mapped> first = map(driver, card, nullptr, data.data());
  MOE_TRY(first);
  Result<Mapped> last =
      map(driver, card, nullptr, data.data() + data.size() - 1);
  MOE_TRY(last);
  return last->onDevice == first->onDevice + data.size() - 1 ? first : Error{};
}

Result<Mapped> gpu::pinInPlace(const Driver &driver, const Card &card,
                               const TensorData &data) {
  auto *host = const_cast<uint8_t *>(data.data());
  if (driver.isInherited())
    return driver.check(Driver::inheritedError, "pin host memory").error();
  Registry &registry = Registry::get();
  std::unique_lock lock(registry.mutex);
  Registry::Key key{&driver, host, data.size()};
  if (!registry.entries.contains(key)) {
    if (Result<Mapped> known = mapCallersPins(driver, card, data))
      return known;
    MOE_TRY(runtime::PinnedBytes::checkRoom(data.size()));
    auto pinned = std::make_unique<Pinned>(driver, data.size(), false);
    MOE_TRY(pinned->card.open(card.ordinal()));
    auto pinWith = [&](unsigned flags) {
      return driver.check(
          card.call(driver.memHostRegister, host, data.size(), flags),
          "pin host memory");
    };
    // A shared file needs the second flag, which not every driver knows. With
    // it, Linux 6.18 never returns from a private one that has huge pages.
    std::optional<FileMapping> file = findFileMapping(host);
    if ((file && !file->isShared) ||
        !pinWith(mappedHostFlags | readOnlyHostFlag))
      MOE_TRY(pinWith(mappedHostFlags));
    pinned->host = host;
    registry.entries[key] = std::move(pinned);
  }
  ++registry.entries[key]->users;
  lock.unlock();
  return map(driver, card, {host, [key](const void *) { release(key); }}, host);
}
