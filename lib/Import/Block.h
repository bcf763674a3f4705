// One layer's expert block as plain data: read from a model, then emitted.

#ifndef MOE_LIB_IMPORT_BLOCK_H
#define MOE_LIB_IMPORT_BLOCK_H

#include "mlir/IR/BuiltinOps.h"
#include "moe/Import/Architecture.h"
#include "moe/Model/Model.h"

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
  Gating gating = Gating::Softmax;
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
};

bool hasExperts(const Model &model, int64_t layer);

/// With external routing, reads only what the routed experts need.
Result<ExpertBlock> readBlock(const Model &model,
                              const Architecture &architecture, int64_t layer,
                              bool externalRouting);

/// Appends the layer's function.
void emitBlock(mlir::ModuleOp module, const ExpertBlock &block,
               bool externalRouting);

} // namespace moe

#endif // MOE_LIB_IMPORT_BLOCK_H
