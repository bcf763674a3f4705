#ifndef MOE_LLAMA_CPP_CACHE_H
#define MOE_LLAMA_CPP_CACHE_H

#include "Pattern.h"
#include "moe/Runtime/Moert.h"

namespace moe::ggml {

/// The token limit of every cached artifact. A longer batch runs in parts.
constexpr uint32_t artifactTokens = 4096;

struct CacheEntry {
  ArtifactHandle artifact;
  /// Its path, without the suffix.
  std::string stem;
  size_t contentsHash = 0;
};

/// Replaces a file whole, with one that only its owner may write.
Status writeToCache(const std::string &path, const std::string &contents);

/// Opens the cached artifact of a pattern, which moe-compile makes
/// first if there is none that a context with these options can run.
Status openCachedArtifact(const Pattern &pattern, bool offloads,
                          const moe_context_options &options,
                          CacheEntry &entry);

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_CACHE_H
