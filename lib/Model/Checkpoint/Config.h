// What config.json says about the expert blocks.

#ifndef MOE_LIB_MODEL_CHECKPOINT_CONFIG_H
#define MOE_LIB_MODEL_CHECKPOINT_CONFIG_H

#include "Quantization.h"
#include "moe/Model/Architecture.h"
#include "moe/Model/Model.h"
#include "moe/Model/ModelType.h"

#include <map>

namespace moe::checkpoint {

/// Each extent is positive, and small enough to be doubled.
struct Config {
  const ModelType *type = nullptr;
  const Architecture *architecture = nullptr;
  int64_t layers = 0;
  int64_t hidden = 0;
  int64_t experts = 0;
  int64_t used = 0;
  int64_t width = 0;
  int64_t sharedWidth = 0; ///< Zero for no shared expert.
  int64_t latentWidth = 0; ///< Zero if the experts work at `hidden`.
  /// So many of the first layers look their ids up by token.
  int64_t idTableLayers = 0;
  int64_t vocabulary = 0; ///< Zero if no layer does.
  bool hasSelectionBias = false;
  Quantization quantization;
  /// The settings, under GGUF's keys: one value, or one for each layer.
  std::map<std::string, std::vector<Model::Metadata>, std::less<>> metadata;
};

/// An error's message continues a sentence that starts with the file's name.
Result<Config> parseConfig(std::string_view text);
/// Likewise, for hf_quant_config.json.
Result<Quantization> parseModelOptConfig(std::string_view text);

} // namespace moe::checkpoint

#endif // MOE_LIB_MODEL_CHECKPOINT_CONFIG_H
