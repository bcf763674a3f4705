#ifndef MOE_LIB_MODEL_BLOCK_LAYERREADER_H
#define MOE_LIB_MODEL_BLOCK_LAYERREADER_H

#include "moe/Model/Block.h"

namespace moe {

/// Reads one layer's keys and tensors, named without "ARCHITECTURE." and
/// "blk.N.". It keeps the first error and then gives harmless values, so that
/// its user checks once, at the end.
class LayerReader {
public:
  LayerReader(const Model &model, std::string_view architecture, int64_t layer)
      : model(model), architecture(architecture), layer(layer) {}

  bool hasKey(const std::string &key) const;
  std::string text(const std::string &key);
  int64_t integer(const std::string &key, int64_t min, int64_t max,
                  std::optional<int64_t> fallback = {});
  /// Finite, and not negative.
  float real(const std::string &key, std::optional<double> fallback = {});

  bool has(const std::string &name) const { return find(name); }
  /// An extent of a tensor, counted from the last: 0 is the length of a row.
  int64_t extent(const std::string &name, size_t fromLast);
  Weight matrix(const std::string &name, std::vector<int64_t> shape);
  Weight floats(const std::string &name, std::vector<int64_t> shape);
  Weight optionalFloats(const std::string &name, std::vector<int64_t> shape);
  Weight integers(const std::string &name, std::vector<int64_t> shape);
  /// The names that the four above were given.
  const std::set<std::string> &getTaken() const { return taken; }

  std::string keyName(const std::string &key) const;
  /// `problem` continues a sentence that starts with the file's name.
  void fail(const Error &problem);
  const Status &getStatus() const { return status; }

private:
  std::string tensorName(const std::string &name) const;
  const ModelTensor *find(const std::string &name) const;
  Weight ofType(const std::string &name, std::vector<int64_t> shape,
                std::string_view type);
  template <typename T>
  T valueOr(const Result<T> &result, T harmless);

  const Model &model;
  std::string_view architecture;
  int64_t layer;
  Status status;
  std::set<std::string> taken;
};

} // namespace moe

#endif // MOE_LIB_MODEL_BLOCK_LAYERREADER_H
