// Evaluates a format's description for many rows at once, where they lie.

#ifndef MOE_LIB_KERNELGEN_ENCODINGS_TRANSPOSEDBLOCK_H
#define MOE_LIB_KERNELGEN_ENCODINGS_TRANSPOSEDBLOCK_H

#include "moe/KernelGen/Atoms/ByteDot.h"

#include <map>

namespace moe::gen {

/// One block of each of a strip's rows. Its words are loaded at their first
/// use, so keep it within one block of code.
class TransposedBlock {
public:
  TransposedBlock(const ByteDot &dot, Val firstRow, int64_t rowBytes)
      : isa(*dot.isa), format(*dot.format), firstRow(firstRow),
        rowBytes(rowBytes) {}

  /// An i32 for each row, of `expr` at one element.
  Val evaluate(const BlockExpr &expr, int element);
  /// Four i8 for each row: the low bytes of `expr` from element `first` on.
  Val evaluateQuad(const BlockExpr &expr, int first);

private:
  Val loadQuad(const BlockExpr &offset, int first);
  std::optional<Val> lookUpQuad(const BlockExpr &expr, int first);
  Val lookUp(llvm::ArrayRef<uint16_t> entries, const BlockExpr &position,
             int element);
  Val asQuads(Val words) const;
  /// A word that has the bytes from `lowest` to `highest`, and its offset.
  std::pair<int, Val> findWord(int lowest, int highest);
  void loadPiece(int start);

  const InstructionSet &isa;
  const Format &format;
  Val firstRow;
  int64_t rowBytes;
  /// By their offset in the block.
  std::map<int, Val> words;
  /// The quads of a table's entry, by the table and the entry's first element.
  std::map<std::pair<const uint16_t *, int>, Val> spreadEntries;
};

} // namespace moe::gen

#endif // MOE_LIB_KERNELGEN_ENCODINGS_TRANSPOSEDBLOCK_H
