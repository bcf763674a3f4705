// ggml never says which file a tensor came from, and the plug-in needs it to
// undo a repacking. It is one of those that were open during the loading.

#ifndef MOE_LLAMA_CPP_MODELFILE_H
#define MOE_LLAMA_CPP_MODELFILE_H

#include "Abi.h"

#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace moe::ggml {

class ModelFile;

/// A tensor's bytes in the GGUF file that it was loaded from.
class Original {
public:
  /// Fills a piece with what was loaded, from an offset on.
  using Reader = std::function<void(std::span<uint8_t>, size_t)>;

  /// Those of its name, type and size. To be called while it is being loaded.
  static std::vector<Original> findCandidates(const Tensor *tensor);
  /// The bytes of all GGUF files that are open.
  static uint64_t measureOpenFiles();
  static Result<Original> choose(std::span<const Original> candidates,
                                 const Reader &read);

  explicit operator bool() const { return file != nullptr; }
  /// Fails if the file has been written to since.
  Result<std::span<const uint8_t>> read() const;
  /// Takes what was read out of resident memory.
  void releasePages() const;

private:
  std::shared_ptr<ModelFile> file;
  std::span<const uint8_t> bytes;
};

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_MODELFILE_H
