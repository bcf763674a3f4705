// Gathers FP8 and MXFP4 weights, whose scales are in a tensor of their own.

#include "Groups.h"
#include "moe/Format/Format.h"

#include <cmath>
#include <cstring>

namespace moe::checkpoint {

/// `format` is null for powers of two, whose last code is NaN.
static float readScale(const Format *format, const uint8_t *scales,
                       int64_t index) {
  if (!format)
    return scales[index] == 255 ? NAN : std::ldexp(1.0F, scales[index] - 127);
  float scale = 0;
  if (format->blockBytes == sizeof scale)
    std::memcpy(&scale, scales + index * sizeof scale, sizeof scale);
  else
    format->decode(scales + index * format->blockBytes, {&scale, 1});
  return scale;
}

Result<Matrices> readFp8(TensorFinder &finder, const MatrixSpec &spec,
                         const Quantization &quantization) {
  if (spec.transposed)
    return makeError("holds '", spec.name, "' as transposed FP8, which is not ",
                     "supported; use a checkpoint with a tensor per expert");
  int64_t rows = spec.rows;
  int64_t columns = spec.columns;
  auto codes =
      finder.take(spec.name, {"F8_E4M3"}, spec.stacked({rows, columns}));
  MOE_TRY(codes);

  // Despite its name, the "inverse" scale multiplies the codes too.
  std::string scaleName = spec.name + "_scale";
  if (!finder.find(scaleName))
    scaleName += "_inv";
  int64_t groupRows = quantization.groupRows ? quantization.groupRows : rows;
  int64_t groupColumns =
      quantization.groupColumns ? quantization.groupColumns : columns;
  std::vector<int64_t> shape = spec.stacked(
      {countGroups(rows, groupRows), countGroups(columns, groupColumns)});
  // One scale for a whole matrix needs no declaration, and has any rank.
  const StoredTensor *stored = finder.find(scaleName);
  if (stored && !spec.stack &&
      (stored->shape.empty() || stored->shape == std::vector<int64_t>{1})) {
    shape = stored->shape;
    groupRows = rows;
    groupColumns = columns;
  }
  auto scales =
      finder.take(scaleName, {"F32", "BF16", "F16", "F8_E8M0"}, shape);
  MOE_TRY(scales);

  Result<int> blockSize = chooseBlockSize(spec, groupColumns);
  MOE_TRY(blockSize);
  const Format *scaleFormat =
      (*scales)->type == "F8_E8M0" ? nullptr : getFloatFormat(**scales);
  int64_t down = countGroups(rows, groupRows);
  int64_t across = countGroups(columns, groupColumns);
  auto gather = [=, size = *blockSize, codes = (*codes)->bytes.data(),
                 scales = (*scales)->bytes.data()](
                    int64_t matrix, RowRange range, uint8_t *out) {
    for (int64_t i = 0; i < range.count; ++i) {
      const uint8_t *row = codes + (matrix * rows + range[i]) * columns;
      int64_t firstScale = (matrix * down + range[i] / groupRows) * across;
      for (int64_t column = 0; column < columns; column += size) {
        float scale =
            readScale(scaleFormat, scales, firstScale + column / groupColumns);
        std::memcpy(out, &scale, sizeof scale);
        std::memcpy(out + sizeof scale, row + column, size);
        out += sizeof scale + size;
      }
    }
    return Status();
  };
  return Matrices{findFormat("e4m3_g" + std::to_string(*blockSize)), gather};
}

/// A checkpoint pairs neighbours in a byte. ggml pairs elements j and j + 16.
static void pairHalves(const uint8_t *neighbours, uint8_t *halves) {
  for (int j = 0; j < 8; ++j) {
    uint8_t low = neighbours[j];
    uint8_t high = neighbours[j + 8];
    halves[2 * j] = (low & 0x0f) | (high << 4);
    halves[2 * j + 1] = (low >> 4) | (high & 0xf0);
  }
}

Result<Matrices> readMxfp4(TensorFinder &finder, const MatrixSpec &spec) {
  constexpr int64_t blockSize = 32;
  constexpr int64_t codeBytes = blockSize / 2;
  MOE_TRY(chooseBlockSize(spec, blockSize));
  int64_t rows = spec.rows;
  int64_t blocks = spec.columns / blockSize;
  // These are `[out, in]`, even where the float tensor is transposed.
  auto codes = finder.take(spec.name + "_blocks", {"U8"},
                           spec.stacked({rows, blocks, codeBytes}));
  MOE_TRY(codes);
  auto scales = finder.take(spec.name + "_scales", {"U8", "F8_E8M0"},
                            spec.stacked({rows, blocks}));
  MOE_TRY(scales);

  auto gather = [=, codes = (*codes)->bytes.data(),
                 scales = (*scales)->bytes.data()](
                    int64_t matrix, RowRange range, uint8_t *out) {
    for (int64_t i = 0; i < range.count; ++i) {
      int64_t first = (matrix * rows + range[i]) * blocks;
      for (int64_t block = first; block < first + blocks; ++block) {
        out[0] = scales[block];
        pairHalves(codes + block * codeBytes, out + 1);
        out += 1 + codeBytes;
      }
    }
    return Status();
  };
  return Matrices{findFormat("mxfp4"), gather};
}

} // namespace moe::checkpoint
