// A GPU's cache of the experts in host memory. All models and contexts share
// it, and take turns.

#ifndef MOE_LLAMA_CPP_OFFLOADER_H
#define MOE_LLAMA_CPP_OFFLOADER_H

#include "Helpers.h"
#include "Programs.h"
#include "StandIn.h"

#include <atomic>
#include <map>
#include <mutex>
#include <set>

namespace moe::ggml {

/// A layer that stays bound, since the cache knows it by that.
struct BoundLayer {
  LayerHandle handle;
  std::vector<const void *> addresses;
  uint64_t version = 0;
  uint64_t expertBytes = 0;
};

class Offloader {
public:
  /// It lives as long as one of the GPU's back ends holds it.
  static std::shared_ptr<Offloader> share(Device *gpu,
                                          const moe_context_options &options);
  static std::shared_ptr<Offloader> find(Device *gpu);

  Offloader(Device *gpu, const moe_context_options &options);
  Offloader(const Offloader &) = delete;
  ~Offloader();

  bool hasRoomFor(const Tensor *product);
  /// llama.cpp asks whether the GPU can multiply by its own cache of experts,
  /// and does without that cache if not. Its memory then serves this one.
  bool replacesLlamasCache(const Tensor *op);
  /// Later graphs leave the block to ggml.
  void refuse(std::span<StandIn *const> standIns, const std::string &reason);
  /// Gives the cache up if ggml could not allocate `bytes` beside it.
  void makeRoom(uint64_t bytes);

  Result<moe_context *>
  getContext(const std::shared_ptr<const Program> &program);
  Result<std::shared_ptr<BoundLayer>> bind(const Block &block,
                                           moe_context *context,
                                           std::vector<const void *> addresses);
  /// Before a graph runs, when ggml has allocated all that it can foresee.
  /// Unless it `isFinal`, the next call decides anew.
  Status takeFreeMemory(bool isFinal);
  uint32_t getLongestRun() const { return longestRun; }

  /// Calls `enqueue` once no other back end's work uses the cache.
  Result<int> run(Backend *backend, void *stream,
                  const Helpers::Enqueue &enqueue);
  /// Once the back end's work has ended.
  void leave(Backend *backend);

private:
  Status resize(const moe_context_options &wanted);
  Status shrink();
  /// In the memory of llama.cpp's cache, and in what is free.
  bool canAfford(uint64_t bytes) const;
  Result<moe_context_options> chooseSize(uint64_t allBytes) const;
  void endLoan();

  Device *gpu;
  /// Those of the least cache, which has room for one token.
  moe_context_options least;
  moe_context_options current;
  /// These are guarded as the buffers are.
  std::map<std::shared_ptr<const Program>, ContextHandle> contexts;
  std::map<const Tensor *, std::weak_ptr<BoundLayer>> layers;
  std::atomic<bool> isSized = false;
  std::atomic<bool> wasFinal = false;
  uint32_t longestRun = 1;
  bool ownsSlots = true;
  std::string lastLogged;

  /// The memory of llama.cpp's cache.
  Buffer *loan = nullptr;
  decltype(Buffer::free) freeLoan = nullptr;
  std::set<std::string> refusedBanks;
  bool yieldsToLlama = false;

  std::mutex turn;
  Backend *lastUser = nullptr;
  Helpers helpers;
};

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_OFFLOADER_H
