// NumPy's .npy files.

#ifndef MOE_SUPPORT_NPY_H
#define MOE_SUPPORT_NPY_H

#include "moe/Support/Result.h"

#include <cstdint>
#include <span>
#include <vector>

namespace moe {

/// Values in row-major order, whatever the file's order.
template <typename T>
struct NpyArray {
  std::vector<int64_t> shape;
  std::vector<T> values;
};

/// Reads f16, f32 or f64 as `float` or `double`, or any integer type as
/// `int32_t`. Integers saturate, so an id that is out of range stays so.
template <typename T>
Result<NpyArray<T>> readNpy(const std::string &path);

/// The same, for an array of shape `expected`, whose first extent is negative
/// if it is the token count. The result has `expected`'s rank: a batch
/// `[B, S, H]` is read as `[B * S, H]`, and `[H]` as `[1, H]`. A wrong
/// shape, or more tokens than `maxTokens`, is refused before any value is read.
template <typename T>
Result<NpyArray<T>> readNpy(const std::string &path,
                            std::span<const int64_t> expected,
                            int64_t maxTokens = INT64_MAX);

/// The bytes of a .npy file, for `OutputFiles`.
std::string encodeNpy(std::span<const int64_t> shape,
                      std::span<const float> values);
std::string encodeNpy(std::span<const int64_t> shape,
                      std::span<const double> values);
std::string encodeNpy(std::span<const int64_t> shape,
                      std::span<const int32_t> values);

} // namespace moe

#endif // MOE_SUPPORT_NPY_H
