// Keeps code that another user could have changed out of this process.

#ifndef MOE_LLAMA_CPP_TRUST_H
#define MOE_LLAMA_CPP_TRUST_H

#include "moe/Support/Result.h"

#include <filesystem>
#include <optional>
#include <sys/types.h>

namespace moe::ggml {

/// Gives `path` without links, if only this user, root and `alsoTrusted` can
/// change it or a folder above it.
Result<std::filesystem::path>
resolveTrusted(const std::filesystem::path &path,
               std::optional<uid_t> alsoTrusted = {});

/// Makes what is missing of `folder`, for this user alone.
void makePrivateFolder(const std::filesystem::path &folder);

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_TRUST_H
