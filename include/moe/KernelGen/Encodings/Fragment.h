// Decodes packed weights, in registers, into the A operand of an atom.

#ifndef MOE_KERNELGEN_ENCODINGS_FRAGMENT_H
#define MOE_KERNELGEN_ENCODINGS_FRAGMENT_H

#include "moe/KernelGen/Encodings/PackedLayout.h"

#include <map>

namespace moe::gen {

/// A scale cannot make up all of a bf16 code's 2^-133, so decoded weights keep
/// this much of it. Scales up to 2^43 and products down to 2^-78 stay in range.
constexpr int weightExponent = -48;

/// One lane's part of a tile. Its values are emitted at their first use, so
/// keep it within one block of code.
class TileFragments {
public:
  /// See `TileLayout::loadWords` and `PackedMatrix::loadShrinks`.
  TileFragments(const TileLayout &layout, llvm::ArrayRef<Val> words,
                llvm::ArrayRef<Val> shrinks)
      : layout(&layout), words(words), shrinks(shrinks) {}
  /// For unscaled rows: loads the lane's records from the tile at `tile`.
  TileFragments(const TileLayout &layout, const TileAddress &tile)
      : TileFragments(layout, layout.loadWords(tile), {}) {}

  const TileLayout &getLayout() const { return *layout; }
  /// Takes the same words again, and forgets all that it has made of them.
  void reload(llvm::ArrayRef<Val> same) {
    TileFragments fresh(*layout, same, shrinks);
    fresh.largest = largest;
    *this = fresh;
  }
  /// The registers of the `step`th instruction, for `MatrixAtom::operand`.
  Vals decode(int step);
  /// Adds the products of a strand and its columns' `values`, all in f32. The
  /// factors are applied once for each group, and shrinks not at all.
  Val addProducts(int strand, llvm::ArrayRef<Val> values, Val sum);

  /// From now on, decoding a float raises its strand's `largestMagnitude` here.
  void measureInto(llvm::MutableArrayRef<Val> magnitudes) {
    largest = magnitudes;
  }

  /// The registers of wgmma's `step`th 32 columns of 8-bit floats, as they are.
  Vals fp8Codes(int step) const;

  /// For products of integers: the levels of four columns as signed bytes, in
  /// the order of `TileLayout::nibbleOf`, and what makes weights of them. For
  /// a bf16 atom those keep `weightExponent`. `offset` may be null.
  Val levelBytes(int strand, int column);
  struct Scaling {
    Val scale;
    Val offset;
  };
  Scaling scaling(int strand, int column) const;

  /// No weight of the strand, nor any factor of one, exceeds this
  /// `largestMagnitude`.
  Val bound(int strand) const;

  /// Undoes the power of two that decoding to bf16 leaves in a sum of products.
  /// `rowFactor` is null unless the layout `normalizesScales`.
  static Val rescale(const TileLayout &layout, Val sum, Val rowFactor);

private:
  static constexpr int codebookBias = 128;
  /// The bits of such a code in an f16 are its level times this power of two.
  static constexpr int e4m3ExponentInF16 = -8;
  static constexpr int e2m1ExponentInF16 = -15;
  static constexpr int codeExponentInF16 = -24;

  /// A weight is `(code - zero) * scale + offset`.
  struct Affine {
    Val scale;
    Val offset;
    Val zero;
  };
  /// Two codes, 16 bits apart and shifted left by `shift`.
  struct CodePair {
    Val bits;
    int shift;
  };

  /// An f32 that is the code once it is multiplied by `unit`.
  struct SmallCode {
    Val code;
    double unit;
  };

  SmallCode codeAt(int strand, int column);
  Val shrunk(int strand, Val value) const;
  Val floatAt(int strand, int column) const;
  Val weightAt(int strand, int column);
  Val floatPair(int strand, int column);
  Val e2m1Pair(int strand, int column) const;
  CodePair codePair(int strand, int column);
  Val joinPlanes(int strand, int column, uint32_t lowestBits) const;
  Val codeBytes(int strand, int column);
  /// The biased levels of the four codes from bit `shift` on.
  Val lookUp(Val nibbles, int shift) const;
  Val lookUpInMemory(Val nibbles) const;
  Val gridPoint(int strand, int column);
  Val gridSigns(int strand, int column) const;
  Val gridLevels(int strand, int column);
  Val factor(const TileLayout::Part &part, int strand, int column) const;
  int zeroPoint() const;
  Affine factors(int strand, int column, int scaleExponent,
                 int offsetExponent) const;
  Affine bf16Affine(int strand, int column) const;
  Affine f16Affine(int strand, int column) const;
  Val quantizedPair(int strand, int column);

  const TileLayout *layout;
  Vals words, shrinks;
  llvm::MutableArrayRef<Val> largest;
  std::map<std::pair<int, int>, Affine> affines;
  std::map<std::pair<int, int>, Val> points, levels;
  Val table;
};

} // namespace moe::gen

#endif // MOE_KERNELGEN_ENCODINGS_FRAGMENT_H
