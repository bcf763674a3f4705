#ifndef MOE_LIB_SUPPORT_NPYHEADER_H
#define MOE_LIB_SUPPORT_NPYHEADER_H

#include "moe/Support/Result.h"

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace moe {

struct NpyHeader {
  std::string type; ///< NumPy's spelling, such as "<f4".
  bool fortranOrder = false;
  std::vector<int64_t> shape;
  size_t dataOffset = 0;
};

/// An error's message continues a sentence that starts with the file's name.
Result<NpyHeader> parseNpyHeader(std::string_view file);

std::string encodeNpyHeader(std::string_view type,
                            std::span<const int64_t> shape);

} // namespace moe

#endif // MOE_LIB_SUPPORT_NPYHEADER_H
