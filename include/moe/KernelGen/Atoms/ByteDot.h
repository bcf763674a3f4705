// Dot products of bytes. A lane belongs to a row of the weights and holds a
// quad: four of its columns. No sum ever crosses lanes.

#ifndef MOE_KERNELGEN_ATOMS_BYTEDOT_H
#define MOE_KERNELGEN_ATOMS_BYTEDOT_H

#include "moe/Format/Format.h"
#include "moe/KernelGen/Builder/Builder.h"
#include "moe/KernelGen/Cpu/InstructionSet.h"

namespace moe::gen {

/// Replaces each byte of `positions`, a vector of i32, by one of 16 entries.
Val lookUpBytes(const InstructionSet &isa,
                llvm::function_ref<int8_t(size_t)> entry, Val positions);

/// How an instruction set multiplies the levels of one format.
class ByteDot {
public:
  /// Whether the format's levels are integers that fit a signed byte.
  static bool supports(const InstructionSet &isa, const Format &format);

  ByteDot(const InstructionSet &isa, const Format &format);

  /// Whether products also need the sums of the activations.
  bool hasOffsets() const { return !format->offset.empty() || format->zero; }

  /// From quads of codes to what `multiply` takes. Both are vectors of i32.
  Val toOperand(Val codes) const;

  /// What a sum starts from so that `bias` cancels, given the sums of the
  /// activations at each of the four positions in a quad.
  Val makeSeed(Val sumsByPosition) const;

  /// The exact i32 products of one group of `width` lanes with each of `rows`,
  /// which point to its activations. `seeds` has one for each row, or none
  /// without a bias.
  Vals multiply(int width, llvm::function_ref<Val(int quad)> operand,
                llvm::ArrayRef<Val> rows, llvm::ArrayRef<Val> seeds) const;

  const InstructionSet *isa;
  const Format *format;
  /// The columns that are summed as integers: 16 or 32.
  int group;
  /// Added to each level, where the instruction wants it unsigned.
  int bias = 0;
  /// Sums are pairs of i16, which may wrap until the group is complete.
  bool sumsInHalves = false;

private:
  Val accumulate(Val sum, Val weights, Val activations) const;

  /// Biased levels would saturate a pair, so their signs change sides.
  bool movesSigns = false;
};

} // namespace moe::gen

#endif // MOE_KERNELGEN_ATOMS_BYTEDOT_H
