// A model's metadata and tensors, under the names that GGUF gives them.

#ifndef MOE_MODEL_MODEL_H
#define MOE_MODEL_MODEL_H

#include "moe/Model/TensorData.h"
#include "moe/Support/MappedFile.h"

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace moe {

struct Format;

// A model that has more is refused.
constexpr int64_t maxLayers = 4096;
constexpr int64_t maxExperts = 4096;
constexpr int64_t maxUsed = 64;

struct ModelTensor {
  std::string name;
  std::vector<int64_t> shape; ///< Slowest dimension first.
  std::string typeName;       ///< ggml's, in lower case.
  const Format *format;       ///< Null if the type has no description.
  /// Nothing is read until it is asked for. Valid as long as the model.
  TensorData data;

  /// Its format may say more than the type's name does.
  bool hasType(std::string_view type) const;
  /// Ignores leading extents of 1, which writers keep or drop as they please.
  bool hasShape(std::span<const int64_t> expected) const;
};

using ModelTensors = std::map<std::string, ModelTensor, std::less<>>;

class Model {
public:
  /// Booleans are integers. `monostate` is any value that is none of the rest.
  using Metadata = std::variant<std::monostate, int64_t, double, std::string>;

  /// Opens a GGUF file, the first shard of a split one, a Hugging Face folder,
  /// or a .safetensors file. Reads headers only.
  static Result<std::unique_ptr<Model>> open(const std::string &path);

  virtual ~Model() = default;

  const std::string &getPath() const { return path; }
  /// Whether transformers defines the block's numerics, and not llama.cpp.
  virtual bool isCheckpoint() const { return false; }

  /// Whether it has tensors alone, under any names, and describes no block.
  virtual bool isBare() const { return false; }

  /// Null if there is no such tensor.
  const ModelTensor *findTensor(std::string_view name) const;
  /// The names that start with `prefix`, without it.
  std::vector<std::string> listTensors(std::string_view prefix) const;
  virtual std::vector<std::string> listKeys(std::string_view prefix) const = 0;
  /// A tensor that must exist, have `shape`, and be of a type with a format.
  Result<const ModelTensor *> getTensor(std::string_view name,
                                        std::span<const int64_t> shape) const;

  /// An array of numbers holds one value for each layer, and gives `layer`'s.
  virtual std::optional<Metadata> findMetadata(std::string_view key,
                                               int64_t layer = 0) const = 0;
  /// These fail on a value of another type, and on a missing key that has no
  /// fallback.
  Result<std::string> getString(std::string_view key) const;
  Result<int64_t> getInteger(std::string_view key, int64_t layer = 0,
                             std::optional<int64_t> fallback = {}) const;
  Result<double> getFloat(std::string_view key, int64_t layer = 0,
                          std::optional<double> fallback = {}) const;

  /// Takes the files' pages out of this process's resident memory, once their
  /// weights are copied. The tensors stay valid.
  void releasePages() const;

protected:
  explicit Model(std::string path) : path(std::move(path)) {}

  /// Maps a file for as long as the model lives.
  Result<std::span<const uint8_t>> mapFile(const std::string &path);

  template <typename Map>
  static std::vector<std::string> listNames(const Map &map,
                                            std::string_view prefix) {
    std::vector<std::string> names;
    for (auto next = map.lower_bound(prefix);
         next != map.end() && next->first.starts_with(prefix); ++next)
      names.emplace_back(next->first.substr(prefix.size()));
    return names;
  }

  ModelTensors tensors;

private:
  std::string path;
  std::vector<MappedFile> files;
};

} // namespace moe

#endif // MOE_MODEL_MODEL_H
