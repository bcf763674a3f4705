#include "Strides.h"

#include "moe/Dialect/Moe/MoeOps.h"
#include "moe/Format/Format.h"

using namespace mlir;

namespace moe {

plan::Affine getDenseBytes(RankedTensorType type) {
  int64_t bytes = getStaticElements(type) * (type.getElementTypeBitWidth() / 8);
  return hasTokens(type) ? plan::Affine{.perToken = bytes}
                         : plan::Affine{.fixed = bytes};
}

Storage getDenseStorage(Value memory, RankedTensorType type) {
  const Format *format = getFormat(type);
  SmallVector<int64_t, 4> strides(type.getRank(),
                                  format ? format->blockBytes : 4);
  int64_t blockSize = format ? format->blockSize : 1;
  for (int64_t dim = type.getRank() - 1; dim > 0; --dim)
    strides[dim - 1] =
        strides[dim] * (type.getDimSize(dim) / std::exchange(blockSize, 1));
  return {.memory = memory, .strides = strides};
}

using SizeAndStride = std::pair<int64_t, int64_t>;

/// The stride of a dimension of size 1 means nothing.
static SmallVector<SizeAndStride> squeeze(const Storage &storage,
                                          RankedTensorType type) {
  SmallVector<SizeAndStride> dims;
  for (auto [size, stride] : llvm::zip(type.getShape(), storage.strides))
    if (size != 1)
      dims.emplace_back(size, stride);
  return dims;
}

bool isContiguous(const Storage &storage, RankedTensorType type) {
  return squeeze(storage, type) == squeeze(getDenseStorage({}, type), type);
}

std::optional<Storage> reshapeStorage(Storage storage, RankedTensorType from,
                                      RankedTensorType to) {
  Storage result = getDenseStorage(storage.memory, to);
  result.offset = storage.offset;
  if (isContiguous(storage, from))
    return result;

  SmallVector<SizeAndStride> dims = squeeze(storage, from);
  ArrayRef<SizeAndStride> rest = dims;
  for (auto [size, stride] : llvm::zip(to.getShape(), result.strides)) {
    if (size == 1)
      continue;
    if (rest.empty() || rest.front().first != size)
      return std::nullopt;
    stride = rest.consume_front().second;
  }
  return result;
}

} // namespace moe
