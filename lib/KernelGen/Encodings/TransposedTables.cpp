// The look-ups in a description's tables: by permutations, or by loads.

#include "TransposedBlock.h"

#include "moe/Dialect/Kern/KernOps.h"
#include "moe/KernelGen/Builder/Vectors.h"
#include "moe/KernelGen/Encodings/Decode.h"

#include <numeric>

using namespace mlir;

namespace moe::gen {

using Kind = BlockExpr::Kind;

bool goesByNibbles(const InstructionSet &isa, const BlockExpr &expr) {
  if (isa.permutesWords() || expr.kind() != Kind::Table)
    return false;
  return llvm::all_of(llvm::enumerate(expr.table()), [&](const auto &entry) {
    size_t at = entry.index();
    return at < 256 && entry.value() < 256 &&
           entry.value() == (expr.table()[at & 15] ^ expr.table()[at & 240]);
  });
}

/// A lane's other bytes are zero, and find the entry zero.
static Val lookUpByNibbles(const InstructionSet &isa,
                           ArrayRef<uint16_t> entries, Val positions) {
  auto lookUpNibble = [&](int shift) {
    auto entry = [&](size_t nibble) {
      size_t at = nibble << shift;
      return static_cast<int8_t>(at < entries.size() ? entries[at] : 0);
    };
    return lookUpBytes(isa, entry, (positions >> shift) & 15);
  };
  return lookUpNibble(0) ^ lookUpNibble(4);
}

Val TransposedBlock::lookUp(const BlockExpr &table, int element) {
  ArrayRef<uint16_t> entries(table.table().data(), table.table().size());
  return goesByNibbles(isa, table)
             ? lookUpByNibbles(isa, entries,
                               evaluate(table.operand(0), element))
             : loadEntries(table, llvm::to_vector_of<uint32_t>(entries),
                           element);
}

/// A load of a word that has just been stored in a vector waits long, so the
/// whole block's positions are stored at once.
Val TransposedBlock::storedPositions(const BlockExpr &table, int element) {
  int period = table.tablePeriod();
  int bytes = width * 4;
  auto [place, isNew] = positions.try_emplace(table.table().data());
  Val &memory = place->second;
  if (isNew) {
    memory = stackMemory(int64_t{bytes} * format.blockSize / period);
    for (int at = 0; at < format.blockSize; at += period)
      store(evaluate(table.operand(0), at), memory + at / period * bytes);
  }
  return memory + element / period * bytes;
}

/// AVX2's gathers are slower than these single loads.
Val TransposedBlock::loadEntries(const BlockExpr &table,
                                 ArrayRef<uint32_t> entries, int element) {
  Val memory = constantTable(entries);
  const BlockExpr &position = table.operand(0);
  Val stored =
      position.kind() == Kind::Byte ? Val() : storedPositions(table, element);
  Vals found;
  for (int row = 0; row < width; ++row) {
    // Volatile, or LLVM would extract the lane, which costs more.
    Val at =
        stored ? loadOrdered(i32(), stored + row * 4, kern::Ordering::Volatile)
               : emitBlockExpr(position, firstRow + row * rowBytes, element);
    found.push_back(loadAt(i32(), memory, convertUnsigned(at, i64())));
  }
  return joinLanes(pin(splitLanes(makeVector(found), isa.lanes)));
}

/// An entry's high half fits the gaps of its low half, `bits` higher.
static Val lookUpFolded(ArrayRef<uint32_t> entries, Val positions, int bits) {
  auto folded = llvm::map_to_vector(entries, [&](uint32_t entry) {
    return static_cast<uint16_t>(entry | entry >> 16 << bits);
  });
  auto type = RankedTensorType::get({std::ssize(folded)}, i16());
  Val found =
      kern::LookUpOp::create(builder(), convert(positions, i16()).value(),
                             DenseIntElementsAttr::get(type, ArrayRef(folded)))
          .getResult();
  int rows = positions.lanes();
  SmallVector<int64_t> inTurn;
  for (int lane = 0; lane < 2 * rows; ++lane)
    inTurn.push_back(lane / 2 + lane % 2 * rows);
  return bitcast(pickLanes(joinLanes({found, found >> bits}), inTurn),
                 positions.type()) &
         std::reduce(entries.begin(), entries.end(), 0U, std::bit_or<>());
}

/// For `(table[position] >> shift) & mask`, where an entry has a field for each
/// of its elements. The fields are moved beforehand, so that shifts by two
/// fields and a mask give the quads.
std::optional<Val> TransposedBlock::lookUpQuad(const BlockExpr &expr,
                                               int first) {
  if (expr.kind() != Kind::And || expr.operand(0).kind() != Kind::Shr ||
      expr.operand(1).kind() != Kind::Constant)
    return std::nullopt;
  const BlockExpr &table = expr.operand(0).operand(0);
  const BlockExpr &shift = expr.operand(0).operand(1);
  if (table.kind() != Kind::Table || shift.readsBlock())
    return std::nullopt;
  unsigned mask = expr.operand(1).constant();
  int bits = llvm::bit_width(mask);
  int period = table.tablePeriod();
  if (period % 4 != 0 || period * bits > 16 || goesByNibbles(isa, table))
    return std::nullopt;

  int start = first - first % period;
  auto [place, isNew] =
      spreadEntries.try_emplace({table.table().data(), start});
  Val &spread = place->second;
  if (isNew) {
    SmallVector<uint32_t> entries(table.table().size());
    for (int i = 0; i < period; ++i) {
      int from = shift.evaluate(start + i, nullptr);
      for (auto [entry, old] : llvm::zip(entries, table.table()))
        entry |= ((old >> from) & mask) << (i % 4 * 8 + i / 4 * 2 * bits);
    }
    spread =
        isa.permutesWords()
            ? lookUpFolded(entries, evaluate(table.operand(0), start), bits)
            : loadEntries(table, entries, start);
  }
  if (period == 4)
    return asQuads(spread);
  return asQuads((spread >> ((first - start) / 2 * bits)) &
                 (0x01010101U * mask));
}

} // namespace moe::gen
