#ifndef MOE_LIB_MODEL_GGUFFILE_H
#define MOE_LIB_MODEL_GGUFFILE_H

#include "moe/Model/Model.h"

#include <map>

namespace moe {

/// The checked header of one GGUF file. It points into the file's bytes.
struct GgufFile {
  /// Values stay encoded, since most of a header is a vocabulary.
  struct Value {
    uint32_t type; ///< Of the elements, for an array.
    bool isArray;
    std::span<const uint8_t> bytes;
  };

  /// An error's message continues a sentence that starts with the file's name.
  static Result<GgufFile> parse(std::span<const uint8_t> bytes);

  std::optional<Model::Metadata> findMetadata(std::string_view key,
                                              int64_t index) const;

  std::map<std::string_view, Value> metadata;
  std::vector<ModelTensor> tensors;
};

} // namespace moe

#endif // MOE_LIB_MODEL_GGUFFILE_H
