#ifndef MOE_LIB_MODEL_CHECKPOINT_SAFETENSORS_H
#define MOE_LIB_MODEL_CHECKPOINT_SAFETENSORS_H

#include "moe/Support/Result.h"

#include <cstdint>
#include <map>
#include <span>
#include <vector>

namespace moe::checkpoint {

/// If the type is one that a reader takes, the bytes fill the shape exactly.
struct StoredTensor {
  std::string type; ///< As the file spells it: "BF16".
  std::vector<int64_t> shape;
  std::span<const uint8_t> bytes;
};

using StoredTensors = std::map<std::string, StoredTensor>;
/// The file that holds each tensor.
using ShardIndex = std::map<std::string, std::string>;

/// The result points into `file`. An error's message continues a sentence that
/// starts with the file's name.
Result<StoredTensors> parseSafetensors(std::span<const uint8_t> file);
Result<ShardIndex> parseShardIndex(std::string_view text);

} // namespace moe::checkpoint

#endif // MOE_LIB_MODEL_CHECKPOINT_SAFETENSORS_H
