#include "gpu/GpuLink.h"

#include "gpu/Pinning.h"

using namespace moe;
using namespace moe::gpu;
using namespace moe::runtime;

namespace {

class GpuLink final : public Link {
public:
  explicit GpuLink(const Driver &driver) : driver(driver), card(driver) {}

  ~GpuLink() override {
    for (Event *event : {runEnd, aheadEnd})
      if (event)
        card.call(driver.eventDestroy, event);
    if (ahead)
      card.call(driver.streamDestroy, ahead);
  }

  Status open(int ordinal) {
    MOE_TRY(card.open(ordinal));
    MOE_TRY(call(driver.streamCreate, &ahead, nonBlockingStreamFlag));
    MOE_TRY(call(driver.eventCreate, &runEnd, untimedEventFlag));
    return call(driver.eventCreate, &aheadEnd, untimedEventFlag);
  }

  Result<Mapped> allocate(uint64_t bytes) override {
    return allocatePinned(driver, card, bytes);
  }
  Status awaitZero(const void *word, void *stream) override {
    return call(
        [&] { return driver.awaitZero(static_cast<Stream *>(stream), word); });
  }

  Result<void *> beginRun(void *stream, bool looksAhead) override {
    auto *own = static_cast<Stream *>(stream);
    // A graph's replays cannot be seen from here, so nothing may overtake them.
    int captures = 0;
    wasCaptured = wasCaptured ||
                  !call(driver.streamIsCapturing, own, &captures) || captures;
    isAhead = looksAhead && !wasCaptured;
    bool isRecorded = std::exchange(isEndRecorded, false);
    if (!isAhead)
      return stream;
    if (!isRecorded)
      MOE_TRY(call(driver.eventRecord, runEnd, own));
    MOE_TRY(call(driver.streamWaitEvent, ahead, runEnd, 0));
    return static_cast<void *>(ahead);
  }

  Status join(void *stream) override {
    if (!isAhead)
      return {};
    MOE_TRY(call(driver.eventRecord, aheadEnd, ahead));
    return call(driver.streamWaitEvent, static_cast<Stream *>(stream), aheadEnd,
                0);
  }

  Status endRun(void *stream) override {
    if (!isAhead)
      return {};
    MOE_TRY(call(driver.eventRecord, runEnd, static_cast<Stream *>(stream)));
    isEndRecorded = true;
    return {};
  }

private:
  Result<Mapped> pinInPlace(const TensorData &data) override {
    return gpu::pinInPlace(driver, card, data);
  }

  template <typename... Arguments>
  Status call(Arguments... arguments) const {
    return driver.check(card.call(arguments...), "order the GPU's work");
  }

  const Driver &driver;
  Card card;
  Stream *ahead = nullptr;
  Event *runEnd = nullptr;
  Event *aheadEnd = nullptr;
  bool wasCaptured = false;
  bool isAhead = false;
  bool isEndRecorded = false;
};

} // namespace

Result<std::unique_ptr<Link>> gpu::openLink(const Driver &driver, int ordinal) {
  auto link = std::make_unique<GpuLink>(driver);
  MOE_TRY(link->open(ordinal));
  return std::unique_ptr<Link>(std::move(link));
}
