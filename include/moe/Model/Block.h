// One layer's expert block as plain data, with every default resolved.

#ifndef MOE_MODEL_BLOCK_H
#define MOE_MODEL_BLOCK_H

#include "moe/Model/Architecture.h"
#include "moe/Model/Model.h"

#include <set>

namespace moe {

/// A tensor that was found and checked, or else an empty name.
struct Weight {
  std::string name;
  std::vector<int64_t> shape;
  const Format *format = nullptr; ///< Null for i32.

  explicit operator bool() const { return !name.empty(); }
};

/// `matrix * input * scale + bias`.
struct Projection {
  Weight matrix, scale, bias;
  /// If set, the element of the input that each column multiplies.
  Weight order;

  explicit operator bool() const { return bool(matrix); }
};

/// The routed experts, or the shared one.
struct FeedForward {
  Projection gate, up, down;
  /// `up` holds the gate's rows, then its own.
  bool merged = false;
  /// The activation's limit; zero for none.
  float limit = 0;
  /// Gemma's gain before the branch, and its norm after.
  Weight inputGain, outputNorm;
};

struct Router {
  Projection logits;
  Weight inputGain, selectionBias, idTable;
  GatingFunction gating = GatingFunction::Softmax;
  int64_t groups = 1;
  int64_t groupsUsed = 1;
  bool normalize = false;
  float scale = 1;
};

struct ExpertBlock {
  const Architecture *architecture = nullptr;
  int64_t layer = 0;
  int64_t hidden = 0;
  int64_t experts = 0;
  int64_t used = 0;
  Router router;
  FeedForward routed, shared;
  Projection sharedGate, latentDown, latentUp;
  Weight latentNorm;
  float normEpsilon = 0;
  float situBeta = 1;
  float situLinearBeta = 0;
  /// The names of all the above, without "blk.N.".
  std::set<std::string> tensors;
};

/// The model's row of the table, as it applies to this kind of file.
Result<Architecture> readArchitecture(const Model &model);
/// The layers that have experts. There is at least one.
Result<std::vector<int64_t>> findExpertLayers(const Model &model,
                                              const Architecture &architecture);

/// Refuses a tensor or a key of the block that it does not understand. With
/// external routing, reads only what the routed experts need.
Result<ExpertBlock> readBlock(const Model &model,
                              const Architecture &architecture, int64_t layer,
                              bool externalRouting);

/// "blk.N."
std::string getLayerPrefix(int64_t layer);
/// Whether a block that leaves out this tensor, named without that prefix,
/// would be wrong.
bool isBlockTensor(const Architecture &architecture, const std::string &name,
                   bool externalRouting);

} // namespace moe

#endif // MOE_MODEL_BLOCK_H
