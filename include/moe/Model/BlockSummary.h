// What tells two expert blocks apart, beyond their tensors' types and shapes.
// An artifact records it of the model that it came from, and binding compares.

#ifndef MOE_MODEL_BLOCKSUMMARY_H
#define MOE_MODEL_BLOCKSUMMARY_H

#include "moe/Model/Model.h"

#include <set>

namespace moe {

struct ExpertBlock;

struct BlockSummary {
  /// Under GGUF's keys, without the architecture.
  std::map<std::string, float> settings;
  /// Without "blk.N.".
  std::set<std::string> tensors;

  bool operator==(const BlockSummary &) const = default;

  /// One list, as an artifact stores it. A tensor has its whole name.
  using Entries = std::vector<std::pair<std::string, float>>;
  Entries toEntries(int64_t layer) const;
  static BlockSummary fromEntries(const Entries &entries, int64_t layer);
};

/// The settings that the block obeys, with defaults for those that the model
/// leaves out.
BlockSummary summarizeBlock(const ExpertBlock &block);
Result<BlockSummary> summarizeBlock(const Model &model, int64_t layer,
                                    bool externalRouting);
/// For a block that only llama.cpp understands: whatever the model states.
BlockSummary summarizeStatedBlock(const Model &model, int64_t layer);

/// What an artifact knows of the block that it was compiled from.
struct CompiledBlock {
  std::string architecture;
  int64_t layer;
  BlockSummary summary;
  /// The whole names of the tensors that it reads.
  std::set<std::string> weights;
  /// It is a slice of the experts that leaves the shared one to another.
  bool isLaterSlice = false;

  /// An error's message continues "the model does not match: ".
  Status checkModel(const Model &model) const;
  /// For tensors that come with no settings. Fails on one that belongs to the
  /// block and would not be read.
  Status checkTensorNames(std::span<const std::string> names) const;
};

} // namespace moe

#endif // MOE_MODEL_BLOCKSUMMARY_H
