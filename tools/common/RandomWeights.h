#ifndef MOE_TOOLS_COMMON_RANDOMWEIGHTS_H
#define MOE_TOOLS_COMMON_RANDOMWEIGHTS_H

#include "moe/Format/Format.h"

#include <random>
#include <vector>

namespace moe {

/// `bytes` of valid blocks whose values suit rows of `rowLength` elements:
/// products keep about the magnitude of what they multiply.
std::vector<uint8_t> randomWeights(const Format &format, uint64_t bytes,
                                   int64_t rowLength, std::mt19937_64 &random);

} // namespace moe

#endif // MOE_TOOLS_COMMON_RANDOMWEIGHTS_H
