// Finds which of a config's schemes a matrix is stored in.

#include "Groups.h"

#include <algorithm>

namespace moe::checkpoint {

using enum Scheme::Method;

namespace {
/// What the name and type of a matrix's codes leave open.
struct Storage {
  std::string_view name;
  std::vector<Scheme::Method> methods;
  decltype(&readBytes) read;
};
} // namespace

static bool hasWords(const TensorFinder &finder, const MatrixSpec &spec) {
  return spec.name.ends_with(".weight") && finder.find(spec.sibling("qweight"));
}

bool hasMatrices(const TensorFinder &finder, const std::string &name) {
  return finder.find(name) || finder.find(name + "_blocks") ||
         finder.find(name + "_packed") || hasWords(finder, {name});
}

/// Empty for floats.
static std::optional<Storage> findStorage(const TensorFinder &finder,
                                          const MatrixSpec &spec) {
  if (hasWords(finder, spec))
    return Storage{"GPTQ or AWQ",
                   {GptqV1, GptqV2, GptqSymmetric, Awq},
                   readPackedIntegers};
  if (finder.find(spec.name + "_blocks"))
    return Storage{"MXFP4", {Mxfp4}, readFp4};
  const StoredTensor *packed = finder.find(spec.name + "_packed");
  const StoredTensor *codes = packed ? packed : finder.find(spec.name);
  if (!codes)
    return std::nullopt;
  bool isHalved = !codes->shape.empty() && !spec.transposed &&
                  codes->shape.back() == spec.columns / 2;
  if (codes->type == "U8" || (codes->type == "I8" && isHalved))
    return Storage{"FP4", {Mxfp4, Nvfp4}, readFp4};
  if (packed)
    return Storage{"packed integers",
                   {PackedSymmetric, PackedAsymmetric},
                   readPackedIntegers};
  if (codes->type == "I8")
    return Storage{"symmetric int8", {Int8}, readBytes};
  if (codes->type == "F8_E4M3")
    return Storage{"FP8", {Fp8}, readBytes};
  return std::nullopt;
}

/// Schemes that mean the same for this matrix become equal.
static Scheme fit(Scheme scheme, const TensorFinder &finder,
                  const MatrixSpec &spec) {
  const StoredTensor *scales = finder.find(nameScales(finder, spec));
  // One scale for a whole matrix needs no declaration.
  if ((scheme.method == Fp8 || scheme.method == Int8) && isSingle(scales) &&
      !spec.stack)
    scheme.groupRows = scheme.groupColumns = 0;
  // Gate and up were whole matrices before they were fused.
  if (!scheme.groupRows && scales && spec.stack && !spec.transposed &&
      spec.rows % 2 == 0 && scales->shape == spec.stored(2, 1))
    scheme.groupRows = spec.rows / 2;
  auto limit = [](int64_t size, int64_t extent) {
    return size ? std::min(size, extent) : extent;
  };
  scheme.groupRows = limit(scheme.groupRows, spec.rows);
  scheme.groupColumns = limit(scheme.groupColumns, spec.columns);
  return scheme;
}

Result<Matrices> readMatrices(TensorFinder &finder, const MatrixSpec &spec,
                              const Quantization &quantization) {
  std::optional<Storage> storage = findStorage(finder, spec);
  if (!storage)
    return readFloats(finder, spec);

  // The scheme that explains the most tensors wins, or has the best error.
  std::optional<Scheme> best;
  std::pair<bool, size_t> bestScore;
  bool isTied = false;
  for (const Scheme &declared : quantization) {
    if (std::ranges::count(storage->methods, declared.method) == 0)
      continue;
    Scheme scheme = fit(declared, finder, spec);
    TensorFinder trial = finder.fresh();
    bool fits = bool(storage->read(trial, spec, scheme));
    std::pair score(fits, trial.countTaken());
    if (!best || score > bestScore) {
      best = scheme;
      bestScore = score;
      isTied = false;
    }
    isTied |= fits && score == bestScore && scheme != *best;
  }
  if (!best)
    return makeError(
        "holds '", spec.name, "' as ", storage->name,
        ", but config.json has no quantization_config that says so");
  if (isTied)
    return makeError(
        "holds '", spec.name, "' in shapes that fit two ways of ",
        "quantising, which differ in their groups or symmetry; delete from "
        "config.json the one that the experts do not use");
  return storage->read(finder, spec, *best);
}

} // namespace moe::checkpoint
