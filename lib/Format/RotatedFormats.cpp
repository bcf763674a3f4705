// The weight types of llama.cpp's TurboQuant fork: an f16 scale for each half
// of a block, then the codes with their low bits first.

#include "Describe.h"
#include "moe/Format/Rotation.h"

#include <cmath>

namespace moe::describe {

/// Kernels take levels as bytes. `stepsPerOne` is the best of all that fit,
/// and leaves an error below 0.3%.
static Format rotated(std::string_view name, uint32_t ggmlType, int width,
                      const Expr &codes, std::vector<float> levels,
                      float stepsPerOne) {
  std::vector<int8_t> codebook(levels.size());
  for (size_t i = 0; i < levels.size(); ++i)
    codebook[i] = static_cast<int8_t>(std::lround(levels[i] * stepsPerOne));
  return {
      .name = name,
      .ggmlType = ggmlType,
      .blockSize = Rotation::size,
      .blockBytes = 4 + Rotation::size * width / 8,
      .elementBits = width,
      .element = code(codes),
      .codebook = std::move(codebook),
      .scale = {{littleEndian(Expr::index() / 16 * 2, 2), Encoding::F16, 16}},
      .unit = 1 / stepsPerOne,
      .exactLevels = std::move(levels),
      .isRotated = true};
}

std::vector<Format> rotatedFormats() {
  Expr i = Expr::index();
  return {rotated("tq3_1s", 45, 3,
                  (littleEndian(4 + i / 8 * 3, 3) >> (i % 8 * 3)) & 7,
                  {-1.996684F, -1.291398F, -0.740341F, -0.247508F, 0.230106F,
                   0.725222F, 1.277503F, 1.988943F},
                  56.47F),
          rotated("tq4_1s", 46, 4, packed(4, 4, 1),
                  {-2.732590F, -2.069017F, -1.618046F, -1.256231F, -0.942340F,
                   -0.656759F, -0.388048F, -0.128395F, 0.128395F, 0.388048F,
                   0.656759F, 0.942340F, 1.256231F, 1.618046F, 2.069017F,
                   2.732590F},
                  38.16F)};
}

} // namespace moe::describe
