#ifndef MOE_MODEL_TENSORDATA_H
#define MOE_MODEL_TENSORDATA_H

#include "moe/Support/Result.h"

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace moe {

/// A tensor's bytes, as a GGUF holds them. They either lie in memory so, or are
/// gathered on request from another layout. Copies are cheap, and own no data.
class TensorData {
public:
  /// Writes `count` rows from `first` on. Several threads call it at once.
  using Gather =
      std::function<Status(int64_t first, int64_t count, uint8_t *rows)>;

  TensorData() = default;
  TensorData(const uint8_t *bytes, size_t size) : bytes(bytes), length(size) {}
  TensorData(int64_t rows, size_t rowBytes, Gather gather)
      : length(rows * rowBytes), rowBytes(rowBytes), gather(std::move(gather)) {
  }

  size_t size() const { return length; }
  /// Null if the bytes must be gathered.
  const uint8_t *data() const { return bytes; }

  /// These two take a range that lies inside this one.
  TensorData slice(size_t offset, size_t size) const;
  /// The result may point into `scratch`, which grows to about `size`.
  Result<const uint8_t *> read(size_t offset, size_t size,
                               std::vector<uint8_t> &scratch) const;

private:
  const uint8_t *bytes = nullptr;
  size_t length = 0;
  size_t start = 0; ///< Of a slice, among the gathered bytes.
  size_t rowBytes = 0;
  Gather gather;
};

} // namespace moe

#endif // MOE_MODEL_TENSORDATA_H
