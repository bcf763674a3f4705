// One warp's part of the matvec: the block's rows of each matrix by one token,
// over a slice of the depth.

#ifndef MOE_LIB_KERNELGEN_GPU_MATVEC_WARPPRODUCT_H
#define MOE_LIB_KERNELGEN_GPU_MATVEC_WARPPRODUCT_H

#include "moe/KernelGen/Encodings/Decode.h"
#include "moe/KernelGen/Gpu/Matmul.h"

namespace moe::gen {

/// Making one starts to load its first weights.
class WarpProduct {
public:
  struct Slice {
    Val expert, rowTile;
    /// It is this one of so many, which each have so many tiles.
    Val index;
    int64_t count;
    int64_t tiles;
    /// The tiles in flight, which divide `tiles`.
    int64_t batch;
    /// No warp's slice reaches past the end of the rows.
    bool isInside;
  };
  using Keep = llvm::function_ref<void(size_t matrix, Val row, Val sum)>;

  virtual ~WarpProduct() = default;

  /// `input` is the token's row. For each matrix and row of the tile, one lane
  /// calls `keep` with the sum. Returns the root of the input's scale, if any.
  virtual Val multiply(Val input, Keep keep) const = 0;

protected:
  /// One of the floats in a loaded piece, as f32.
  static Val floatAt(const Format &format, Val words, int index) {
    int bit = index * format.elementBits;
    return decodeField(format.element.encoding, words[bit / 32] >> bit % 32);
  }
  /// Neighbouring columns of the token's row as f32, and zeros past its end.
  static Val loadValues(const Matmul &matmul, const Slice &slice, Val input,
                        Val first, int count) {
    mlir::Type element = matmul.input.element();
    return convert(slice.isInside
                       ? loadAligned(vectorOf(count, element),
                                     input + first * byteSize(element))
                       : loadPadded(element, input, first, count,
                                    matmul.matrices.front().columns),
                   f32());
  }
};

std::unique_ptr<WarpProduct> startRowProduct(Launch &launch,
                                             const Matmul &matmul,
                                             const WarpProduct::Slice &slice);
std::unique_ptr<WarpProduct>
startColumnProduct(Launch &launch, const Matmul &matmul,
                   const WarpProduct::Slice &slice);

} // namespace moe::gen

#endif // MOE_LIB_KERNELGEN_GPU_MATVEC_WARPPRODUCT_H
