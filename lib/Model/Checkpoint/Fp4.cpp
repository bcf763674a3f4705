// Gathers MXFP4 and NVFP4 weights into ggml's blocks.

#include "Groups.h"
#include "moe/Format/Format.h"

#include <cstring>

namespace moe::checkpoint {

/// A checkpoint pairs neighbours in a byte. ggml pairs a group's two halves.
static void pairHalves(const uint8_t *neighbours, int64_t bytes,
                       uint8_t *halves) {
  for (int64_t j = 0; j < bytes / 2; ++j) {
    uint8_t low = neighbours[j];
    uint8_t high = neighbours[j + bytes / 2];
    halves[2 * j] = (low & 0x0f) | (high << 4);
    halves[2 * j + 1] = (low >> 4) | (high & 0xf0);
  }
}

namespace {
/// A block is the scales of its groups, then their codes.
struct Fp4Matrices {
  MatrixSpec spec;
  const Format *format;
  int64_t groupSize;
  bool hasE4M3Scales;
  const uint8_t *codes, *scales;

  Status operator()(int64_t matrix, RowRange range, uint8_t *out) const {
    constexpr uint8_t notANumber = 0x7f;
    int64_t groups = spec.columns / groupSize;
    int64_t perBlock = format->blockSize / groupSize;
    int64_t bytes = groupSize / 2;
    for (int64_t i = 0; i < range.count; ++i) {
      int64_t first = (matrix * spec.rows + range[i]) * groups;
      for (int64_t group = first; group < first + groups;
           out += format->blockBytes)
        for (int64_t j = 0; j < perBlock; ++j, ++group) {
          if (hasE4M3Scales && scales[group] >= notANumber)
            return makeError("tensor '", spec.name,
                             "_scale' holds a scale that is negative or NaN; "
                             "quantise the model again");
          out[j] = scales[group];
          pairHalves(codes + group * bytes, bytes, out + perBlock + j * bytes);
        }
    }
    return {};
  }
};
} // namespace

/// ModelOpt's multiplies, and that of compressed-tensors divides.
static Result<Gather> readFactor(TensorFinder &finder, const MatrixSpec &spec) {
  std::string name = finder.complete(spec.name, {"_scale_2", "_global_scale"});
  const StoredTensor *found = finder.find(name);
  MOE_TRY(finder.take(name, {"F32", "BF16", "F16"},
                      isSingle(found) ? found->shape : std::vector<int64_t>{}));
  return Gather([format = getFloatFormat(*found), data = found->bytes.data(),
                 divides = name.ends_with("_global_scale")](int64_t, RowRange,
                                                            uint8_t *out) {
    float stored = readScale(format, data, 0);
    float factor = divides ? 1 / stored : stored;
    std::memcpy(out, &factor, sizeof factor);
    return Status();
  });
}

Result<Matrices> readFp4(TensorFinder &finder, const MatrixSpec &spec,
                         const Scheme &scheme) {
  bool isNv = scheme.method == Scheme::Method::Nvfp4;
  const Format *format = findFormat(isNv ? "nvfp4" : "mxfp4");
  int64_t groupSize = isNv ? 16 : 32;
  // gpt-oss's blocks are `[out, in]`, even where the float tensor is
  // transposed.
  bool hasBlocks = finder.find(spec.name + "_blocks");
  if (spec.stack && !hasBlocks && (isNv || spec.transposed))
    return makeError("holds '", spec.name, "' as fused ",
                     isNv ? "NVFP4" : "and transposed MXFP4",
                     ", which is not supported; use a checkpoint with a tensor "
                     "per expert");
  if (spec.columns % format->blockSize != 0 || scheme.groupColumns != groupSize)
    return makeError("quantises '", spec.name, "' in rows of ", spec.columns,
                     " and groups of ", scheme.groupColumns, "; ", format->name,
                     " needs rows that are multiples of ", format->blockSize,
                     ", and groups of ", groupSize);
  int64_t groups = spec.columns / groupSize;
  std::string packed = spec.name + "_packed";
  auto codes =
      hasBlocks
          ? finder.take(spec.name + "_blocks", {"U8"},
                        spec.stacked({spec.rows, groups, groupSize / 2}))
          : finder.take(finder.find(packed) ? packed : spec.name, {"U8", "I8"},
                        spec.stacked({spec.rows, spec.columns / 2}));
  MOE_TRY(codes);
  std::string name =
      hasBlocks ? spec.name + "_scales" : nameScales(finder, spec);
  std::vector<int64_t> shape = spec.stacked({spec.rows, groups});
  auto scales = isNv ? finder.take(name, {"F8_E4M3"}, shape)
                     : finder.take(name, {"U8", "F8_E8M0"}, shape);
  MOE_TRY(scales);
  Result<Gather> factor = isNv ? readFactor(finder, spec) : Gather();
  MOE_TRY(factor);
  return Matrices{.format = format,
                  .gather = Fp4Matrices{spec, format, groupSize, isNv,
                                        (*codes)->bytes.data(),
                                        (*scales)->bytes.data()},
                  .factor = *factor};
}

} // namespace moe::checkpoint
