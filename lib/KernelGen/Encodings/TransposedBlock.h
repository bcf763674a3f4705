// Evaluates a format's description for many rows at once, where they lie.

#ifndef MOE_LIB_KERNELGEN_ENCODINGS_TRANSPOSEDBLOCK_H
#define MOE_LIB_KERNELGEN_ENCODINGS_TRANSPOSEDBLOCK_H

#include "moe/KernelGen/Encodings/Strips.h"

#include <map>

namespace moe::gen {

/// Whether it is a table of bytes whose entry is the XOR of those at the
/// position's two nibbles, as a parity is. It then needs no loads.
bool goesByNibbles(const InstructionSet &isa, const BlockExpr &expr);

/// One block of each of a strip's rows. Its words are loaded at their first
/// use, so keep it within one block of code.
class TransposedBlock {
public:
  TransposedBlock(const Strips &strips, Val firstRow, int64_t rowBytes)
      : isa(*strips.dot.isa), format(*strips.dot.format), width(strips.width),
        firstRow(firstRow), rowBytes(rowBytes) {}

  /// An i32 for each row, of `expr` at one element.
  Val evaluate(const BlockExpr &expr, int element);
  /// Four i8 for each row: the low bytes of `expr` from element `first` on.
  Val evaluateQuad(const BlockExpr &expr, int first);

private:
  Val loadQuad(const BlockExpr &offset, int first);
  Val lookUp(const BlockExpr &table, int element);
  std::optional<Val> lookUpQuad(const BlockExpr &expr, int first);
  /// With `entries` in place of the table's own.
  Val loadEntries(const BlockExpr &table, llvm::ArrayRef<uint32_t> entries,
                  int element);
  /// The address of each row's position in the table.
  Val storedPositions(const BlockExpr &table, int element);
  Val asQuads(Val words) const;
  /// A word that has the bytes from `lowest` to `highest`, and its offset.
  std::pair<int, Val> findWord(int lowest, int highest);
  void loadPiece(int start);

  const InstructionSet &isa;
  const Format &format;
  int width;
  Val firstRow;
  int64_t rowBytes;
  /// By their offset in the block.
  std::map<int, Val> words;
  /// The quads of a table's entry, by the table and the entry's first element.
  std::map<std::pair<const uint16_t *, int>, Val> spreadEntries;
  /// By the table: memory with all of the block's positions in it.
  std::map<const uint16_t *, Val> positions;
};

} // namespace moe::gen

#endif // MOE_LIB_KERNELGEN_ENCODINGS_TRANSPOSEDBLOCK_H
