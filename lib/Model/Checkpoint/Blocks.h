#ifndef MOE_LIB_MODEL_CHECKPOINT_BLOCKS_H
#define MOE_LIB_MODEL_CHECKPOINT_BLOCKS_H

#include "Config.h"
#include "Safetensors.h"

namespace moe::checkpoint {

/// Every expert block's tensors, with the names and layouts that a GGUF gives
/// them. Reads no data, and the result points only into the files. An error's
/// message continues a sentence that starts with the folder's name.
Result<ModelTensors> presentBlocks(const Config &config,
                                   const StoredTensors &stored);

} // namespace moe::checkpoint

#endif // MOE_LIB_MODEL_CHECKPOINT_BLOCKS_H
