#ifndef MOE_LIB_MODEL_GGMLTYPES_H
#define MOE_LIB_MODEL_GGMLTYPES_H

#include <cstdint>
#include <string>

namespace moe {

struct GgmlType {
  std::string name;
  int blockSize;
  int blockBytes; ///< Zero for a type that is newer than this reader.
};

/// Also knows the types that have no `Format`, so that a file which holds them
/// can still be checked, and a refusal can name them.
GgmlType describeGgmlType(uint32_t type);

} // namespace moe

#endif // MOE_LIB_MODEL_GGMLTYPES_H
