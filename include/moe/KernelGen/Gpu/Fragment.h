// Decodes packed weights, in registers, into the A operand of a bf16 product.

#ifndef MOE_KERNELGEN_GPU_FRAGMENT_H
#define MOE_KERNELGEN_GPU_FRAGMENT_H

#include "moe/KernelGen/Gpu/PackedLayout.h"

#include <map>

namespace moe::gen {

/// One lane's part of a tile. Its values are emitted at their first use, so
/// keep it within one block of code.
class TileFragments {
public:
  /// Loads the lane's records from the tile at `tile`.
  TileFragments(const TileLayout &layout, Val tile);

  /// The four registers of the `step`th instruction.
  Vals decode(int step);

  /// Turns a sum of products with decoded weights into the true sum.
  static Val rescale(const Format &format, Val sum);

private:
  /// Pairs of bf16 with which `code * scale + offset` is the weight.
  struct Affine {
    Val scale;
    Val offset;
  };
  /// Two codes, 16 bits apart and shifted left by `shift`.
  struct CodePair {
    Val bits;
    int shift;
  };

  Val floatPair(int half, int column) const;
  Val e2m1Pair(int half, int column) const;
  CodePair codePair(int half, int column);
  Val joinPlanes(int half, int column, uint32_t lowestBits) const;
  Val codeBytes(int half, int column) const;
  Affine affine(int half, int column);

  const TileLayout *layout;
  Vals words;
  std::map<std::pair<int, int>, Affine> affines;
};

} // namespace moe::gen

#endif // MOE_KERNELGEN_GPU_FRAGMENT_H
