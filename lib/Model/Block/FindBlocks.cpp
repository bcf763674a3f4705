// Which architecture a model has, and which of its tensors are expert blocks.

#include "../Ignored.h"
#include "LayerReader.h"
#include "moe/Model/FileText.h"

#include <algorithm>

namespace moe {

using enum Architecture::Feature;

Result<Architecture> readArchitecture(const Model &model) {
  if (model.isBare())
    return makeError("'", model.getPath(), "' holds only tensors. For a ",
                     "Hugging Face model, give the folder that holds it; for ",
                     "a graph's weights, give it with --weights");
  Result<std::string> name = model.getString("general.architecture");
  MOE_TRY(name);
  const Architecture *architecture = findArchitecture(*name);
  if (!architecture)
    return makeError("'", model.getPath(),
                     "' has the unsupported architecture '", printable(*name),
                     "'; 'moe-import --list-architectures' names the ",
                     "supported ones");
  if (model.findMetadata("prism.hadamard.version"))
    return makeError("'", model.getPath(), "' has Hadamard transforms folded ",
                     "into its weights, which is not supported");

  Architecture block = *architecture;
  // A checkpoint's reader has decided which of these it presents.
  if (model.isCheckpoint())
    block.features |= GatingKey | NormKey | NormAddsEpsilon | ScaleKey |
                      SelectionBias | Shared;
  return block;
}

std::string getLayerPrefix(int64_t layer) {
  return "blk." + std::to_string(layer) + ".";
}

static bool hasExperts(const Model &model, int64_t layer) {
  static constexpr const char *expertTensors[] = {
      "ffn_gate_inp*", "ffn*_exps.*", "*expert*", "moe*"};
  return std::ranges::any_of(
      model.listTensors(getLayerPrefix(layer)),
      [](const std::string &name) { return matches(expertTensors, name); });
}

Result<std::vector<int64_t>>
findExpertLayers(const Model &model, const Architecture &architecture) {
  LayerReader reader(model, architecture.name, 0);
  int64_t count = reader.integer("block_count", 1, maxLayers);
  MOE_TRY(reader.getStatus());
  std::vector<int64_t> layers;
  for (int64_t layer = 0; layer < count; ++layer)
    if (hasExperts(model, layer))
      layers.push_back(layer);
  if (layers.empty())
    return makeError("'", model.getPath(), "' is a dense model: none of its ",
                     count, " layers has experts");
  return layers;
}

bool isBlockTensor(const Architecture &architecture, const std::string &name,
                   bool externalRouting) {
  if (!matches(blockTensors, name) || matches(ignoredTensors, name))
    return false;
  if (matches(denseTensors, name))
    return !externalRouting && !architecture.has(DenseBeside);
  return !externalRouting || name.ends_with("per_expert_scale") ||
         !matches(unroutedTensors, name);
}

} // namespace moe
