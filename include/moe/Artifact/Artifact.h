// The .moe file: a versioned, checksummed header and a FlatBuffers payload.

#ifndef MOE_ARTIFACT_ARTIFACT_H
#define MOE_ARTIFACT_ARTIFACT_H

#include "moe/Artifact/artifact_generated.h"
#include "moe/Support/Grid.h"
#include "moe/Support/Result.h"

#include <optional>
#include <span>
#include <vector>

namespace moe {

struct Format;

/// With T, these fill the 4 KiB that a GPU has for parameters.
constexpr uint32_t maxOperands = 511;
constexpr uint32_t maxTensorMaps = 4;
constexpr uint32_t maxTensorRank = 5;

/// Returns the bytes of a .moe file, or why `Artifact::open` would refuse it.
Result<std::vector<uint8_t>> sealArtifact(const schema::ArtifactT &artifact);

/// A .moe file in which every index is in range and no size overflows.
class Artifact {
public:
  /// Keeps a copy of the payload.
  static Result<Artifact> open(std::span<const uint8_t> file);

  const schema::Artifact &operator*() const { return *operator->(); }
  const schema::Artifact *operator->() const {
    return schema::GetArtifact(payload.data());
  }

private:
  std::vector<uint8_t> payload;
};

// The schema's formulas. `Artifact::open` proves that they do not overflow for
// the token counts at which they apply.

inline uint64_t evaluate(const schema::Affine &affine, uint64_t tokens) {
  return affine.fixed() + affine.per_token() * tokens;
}

inline uint64_t evaluate(const schema::Grid &grid, uint64_t tokens) {
  return countBlocks(tokens, grid.per_token(), grid.divisor(),
                     grid.multiplier(), grid.fixed());
}

/// "f32", "i32", "f16" or "bf16".
const char *typeName(schema::ElementType type);
uint64_t elementBytes(schema::ElementType type);
schema::Affine portBytes(const schema::Port &port);
/// Null if it is unknown. A table of ids ("i32") is laid out as f32 is.
const Format *storageFormat(const schema::Weight &weight);
/// The size as the model file holds it.
uint64_t weightBytes(const schema::Weight &weight);
/// The size as the kernels read it.
uint64_t loadedBytes(const schema::Weight &weight);
/// One of the program's offloaded weights, or null.
const schema::Weight *findOffloaded(const schema::Program &program);
/// One expert's part of the offloaded weights.
uint64_t offloadedExpertBytes(const schema::Program &program);
/// The workspace that is enough for every batch of up to `tokens`.
uint64_t workspaceBytes(const schema::Program &program, uint32_t tokens);
uint64_t workspaceBytes(const schema::Executable &executable, uint32_t tokens);
/// `tokens` is from 1 to the program's `chunk_tokens`.
const schema::Variant &variantFor(const schema::Program &program,
                                  uint32_t tokens);

inline const schema::Program &programOf(const schema::Executable &executable,
                                        const schema::Layer &layer) {
  return *executable.programs()->Get(layer.program());
}
/// By its index in the model. Null if there is none.
const schema::Layer *findLayerEntry(const schema::Executable &executable,
                                    uint32_t index);
/// The position, in the GPU's layer, of a weight of one of its host's layers.
std::optional<uint32_t> findOnGpu(const schema::Executable &gpu,
                                  const schema::Layer &hostLayer,
                                  uint32_t position);
/// The offset of each input, then that of the output, and then the end.
std::vector<uint64_t> layOutMailbox(const schema::Program &host);

} // namespace moe

#endif // MOE_ARTIFACT_ARTIFACT_H
