#include "RandomWeights.h"

#include <algorithm>
#include <cmath>
#include <cstring>

using namespace moe;

/// Draws random bytes until they decode to values of the right magnitude, which
/// needs no knowledge of the layout.
static void drawBlock(const Format &format, uint8_t *block, float magnitude,
                      std::mt19937_64 &random) {
  std::vector<float> values(format.blockSize);
  auto isSmall = [&](float value) { return std::abs(value) < 4 * magnitude; };
  auto isLarge = [&](float value) { return std::abs(value) > magnitude / 4; };
  do {
    std::generate_n(block, format.blockBytes, std::ref(random));
    format.decode(block, values);
  } while (!std::ranges::all_of(values, isSmall) ||
           std::ranges::none_of(values, isLarge));
}

std::vector<uint8_t> moe::randomWeights(const Format &format, uint64_t bytes,
                                        int64_t rowLength,
                                        std::mt19937_64 &random) {
  const uint64_t blockBytes = format.blockBytes;
  const uint64_t distinctBlocks = format.isQuantized() ? 32 : 1024;
  std::vector<uint8_t> pool(distinctBlocks * blockBytes);
  for (uint64_t at = 0; at < pool.size(); at += blockBytes)
    drawBlock(format, &pool[at], 1 / std::sqrt(rowLength), random);

  // The period is prime, so that rows do not repeat with it.
  const uint64_t period = std::min(bytes, 65521 * blockBytes);
  std::vector<uint8_t> weights(bytes);
  for (uint64_t at = 0; at < period; at += blockBytes)
    std::memcpy(&weights[at], &pool[random() % distinctBlocks * blockBytes],
                blockBytes);
  for (uint64_t at = period; at < bytes; at += period)
    std::memcpy(&weights[at], weights.data(), std::min(period, bytes - at));
  return weights;
}
