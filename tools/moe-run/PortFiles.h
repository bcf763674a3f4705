// The .npy files of a layer's inputs and outputs.

#ifndef MOE_TOOLS_RUN_PORTFILES_H
#define MOE_TOOLS_RUN_PORTFILES_H

#include "FloatTypes.h"
#include "moe/Runtime/Moert.h"

namespace moe {

struct PortFile {
  std::string port; ///< Empty for the first one.
  std::string path;

  /// Parses [NAME=]FILE. A name has no slash, so "./a=b" is a file.
  static PortFile parse(const std::string &text);
};

/// The path for each port, or an empty one where none was given.
Result<std::vector<std::string>>
assignFiles(const std::vector<PortFile> &files,
            const std::vector<moe_tensor> &ports, const char *role);

struct Batch {
  uint32_t tokens;
  std::vector<Bytes> inputs;
};

Result<Batch> readBatch(const std::vector<PortFile> &files,
                        const std::vector<moe_tensor> &ports,
                        uint32_t maxTokens);
/// Every float type is written as f32, which holds it exactly.
std::string encodeOutput(const moe_tensor &port, uint32_t tokens,
                         const Bytes &contents);

} // namespace moe

#endif // MOE_TOOLS_RUN_PORTFILES_H
