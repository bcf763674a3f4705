#include "CacheModel.h"

#include "moe/Target/CachePolicy.h"

using namespace moe;
using namespace moe::bench;

namespace {

struct Expert {
  Popularity<int64_t> popularity;
  int64_t due = 0;
  int64_t lastUse = -1;
  bool isCached = false;
};

class Model {
public:
  explicit Model(uint64_t keptSlots) : slots(keptSlots) {}

  void runToken(const schema::Program &program, std::vector<Expert> &experts,
                std::span<const int32_t> ids, int64_t period) {
    ++now;
    const schema::Slice *slice = findOffloaded(program)->slice();
    for (int32_t id : ids)
      if (uint64_t own = int64_t(id) - (slice ? slice->first() : 0);
          own < experts.size())
        experts[own].lastUse = now;
    for (Expert &expert : experts) {
      expert.popularity = expert.popularity.afterRun(expert.lastUse == now, 1);
      expert.due = now + expert.popularity.expectWait(period);
    }
    for (Expert &expert : experts) {
      if (expert.lastUse != now)
        continue;
      ++counts.uses;
      counts.hits += expert.isCached;
      if (expert.isCached)
        continue;
      counts.bytes_moved += offloadedExpertBytes(program);
      admit(expert);
    }
  }

  moe_expert_cache_info counts{sizeof counts};

private:
  void admit(Expert &expert) {
    auto rank = [&](const Expert *held) -> int64_t {
      if (!held)
        return INT64_MAX;
      return held->lastUse == now ? -1 : std::abs(held->due - now);
    };
    auto victim = std::ranges::max_element(slots, {}, rank);
    if (victim == slots.end() || rank(*victim) < 0)
      return;
    if (*victim)
      (*victim)->isCached = false;
    *victim = &expert;
    expert.isCached = true;
  }

  std::vector<Expert *> slots;
  int64_t now = 0;
};

} // namespace

moe_expert_cache_info bench::modelCache(const schema::Executable &executable,
                                        const runtime::CacheShape &shape,
                                        const Trace &trace) {
  std::vector<std::vector<Expert>> experts;
  for (uint32_t layer = 0; layer < trace.layers; ++layer)
    experts.emplace_back(
        findOffloaded(Trace::programOf(executable, layer))->shape()->Get(0));
  Model model(shape.keptSlots);
  for (uint32_t token = 0; token < trace.tokens; ++token)
    for (uint32_t layer = 0; layer < trace.layers; ++layer)
      model.runToken(Trace::programOf(executable, layer), experts[layer],
                     trace.at(token, layer), trace.layers);
  model.counts.bytes = shape.allSlots * shape.slotBytes;
  model.counts.kept_experts = shape.keptSlots;
  return model.counts;
}
