#include "RandomWeights.h"

#include <algorithm>
#include <cmath>
#include <cstring>

using namespace moe;

/// Draws random bytes and keeps those whose largest value is nearest to
/// `magnitude`, which needs no knowledge of the layout.
static void drawBlock(const Format &format, uint8_t *block, float magnitude,
                      std::mt19937_64 &random) {
  constexpr int patience = 512;
  std::vector<uint8_t> candidate(format.blockBytes);
  std::vector<float> values(format.blockSize);
  float bestOctaves = INFINITY;
  for (int draw = 0;
       bestOctaves > 2 && (draw < patience || std::isinf(bestOctaves));
       ++draw) {
    std::ranges::generate(candidate, std::ref(random));
    format.decode(candidate.data(), values);
    float largest = 0;
    for (float value : values)
      largest =
          std::isnan(value) ? INFINITY : std::max(largest, std::abs(value));
    float octaves = std::abs(std::log2(largest / magnitude));
    if (octaves < bestOctaves) {
      bestOctaves = octaves;
      std::ranges::copy(candidate, block);
    }
  }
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
