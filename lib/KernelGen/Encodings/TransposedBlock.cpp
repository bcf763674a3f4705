#include "TransposedBlock.h"

#include "moe/KernelGen/Builder/Vectors.h"
#include "moe/KernelGen/Encodings/Decode.h"

using namespace mlir;

namespace moe::gen {

using Kind = BlockExpr::Kind;

/// Every instruction set loads and shuffles pieces of four words.
static constexpr int pieceBytes = 16;

/// Whether its value is the same for the four elements from `first` on.
static bool holdsForQuad(const BlockExpr &expr, int first) {
  if (!expr.readsBlock())
    return llvm::all_of(llvm::seq(first, first + 4), [&](int element) {
      return expr.evaluate(element, nullptr) == expr.evaluate(first, nullptr);
    });
  return llvm::all_of(expr.operands(), [&](const BlockExpr &operand) {
    return holdsForQuad(operand, first);
  });
}

/// Whether the low byte of its value needs only those of its operands.
static bool isBytewise(const BlockExpr &expr) {
  if (expr.kind() == Kind::Shr)
    return expr.operand(0).kind() == Kind::Byte;
  return llvm::is_contained(
      {Kind::Add, Kind::Mul, Kind::And, Kind::Or, Kind::Shl}, expr.kind());
}

static bool isWithConstant(const BlockExpr &expr, Kind kind, int constant) {
  return expr.kind() == kind && expr.operand(1).kind() == Kind::Constant &&
         expr.operand(1).constant() == constant;
}

/// Whether it is `(byte >> shift) & 1`, with shifts that differ.
static bool picksBitsOfBytes(const InstructionSet &isa, const BlockExpr &expr,
                             int first) {
  return isWithConstant(expr, Kind::And, 1) &&
         expr.operand(0).kind() == Kind::Shr &&
         (isBytewise(expr.operand(0)) ||
          goesByNibbles(isa, expr.operand(0).operand(0))) &&
         !holdsForQuad(expr.operand(0).operand(1), first);
}

/// Whether it is `(fraction & 255) * 3 >> 8`, a fraction's first digit in
/// base 3.
static bool isTernaryDigit(const BlockExpr &expr) {
  return isWithConstant(expr, Kind::Shr, 8) &&
         isWithConstant(expr.operand(0), Kind::Mul, 3) &&
         isWithConstant(expr.operand(0).operand(0), Kind::And, 255);
}

Val TransposedBlock::evaluate(const BlockExpr &expr, int element) {
  if (!expr.readsBlock())
    return constant(vectorOf(width, i32()), expr.evaluate(element, nullptr));
  if (expr.kind() == Kind::Table)
    return lookUp(expr, element);
  if (expr.kind() != Kind::Byte)
    return emitOperator(expr, [&](const BlockExpr &operand) {
      return evaluate(operand, element);
    });
  int offset = expr.operand(0).evaluate(element, nullptr);
  auto [start, word] = findWord(offset, offset);
  return (word >> (8 * (offset - start))) & 255;
}

static SmallVector<int64_t> repeatQuad(const BlockExpr &ofIndex, int first,
                                       int rows) {
  SmallVector<int64_t> values;
  for (int lane = 0; lane < 4 * rows; ++lane)
    values.push_back(ofIndex.evaluate(first + lane % 4, nullptr));
  return values;
}

Val TransposedBlock::evaluateQuad(const BlockExpr &expr, int first) {
  if (!expr.readsBlock())
    return constantVector(i8(), repeatQuad(expr, first, width));
  if (expr.kind() == Kind::Byte)
    return loadQuad(expr.operand(0), first);
  if (holdsForQuad(expr, first)) {
    SmallVector<int64_t> lowest;
    for (int lane = 0; lane < 4 * width; ++lane)
      lowest.push_back(lane - lane % 4);
    return pickLanes(asQuads(evaluate(expr, first)), lowest);
  }
  if (std::optional<Val> quad = lookUpQuad(expr, first))
    return *quad;
  // No processor shifts each byte by a count of its own, but all can test a
  // bit.
  if (picksBitsOfBytes(isa, expr, first)) {
    const BlockExpr &shifted = expr.operand(0);
    Val bits = evaluateQuad(shifted.operand(0), first) &
               evaluateQuad(1 << shifted.operand(1), first);
    return convertUnsigned(bits != 0, i8());
  }
  if (isTernaryDigit(expr)) {
    // Bytes are compared with their signs.
    Val centred =
        evaluateQuad(expr.operand(0).operand(0).operand(0), first) + -128;
    return convertUnsigned(centred > 256 / 3 - 128, i8()) +
           convertUnsigned(centred > 512 / 3 - 128, i8());
  }
  if (isBytewise(expr))
    return emitOperator(expr, [&](const BlockExpr &operand) {
      return evaluateQuad(operand, first);
    });
  Val quad = 0;
  for (int i = 0; i < 4; ++i)
    quad = quad | ((evaluate(expr, first + i) & 255) << (8 * i));
  return asQuads(quad);
}

Val TransposedBlock::asQuads(Val words) const {
  return bitcast(words, vectorOf(4 * width, i8()));
}

Val TransposedBlock::loadQuad(const BlockExpr &offset, int first) {
  SmallVector<int64_t> lanes = repeatQuad(offset, first, width);
  auto [lowest, highest] = std::ranges::minmax(lanes);
  auto [start, word] =
      findWord(static_cast<int>(lowest), static_cast<int>(highest));
  for (auto [index, lane] : llvm::enumerate(lanes))
    lane += static_cast<int64_t>(index / 4 * 4) - start;
  return pickLanes(asQuads(word), lanes);
}

/// Within each piece, takes runs of `run` words from `a` and `b` in turn.
static Val interleave(Val a, Val b, int run, int half) {
  SmallVector<int64_t> lanes;
  for (int lane = 0; lane < a.lanes(); ++lane)
    lanes.push_back(lane / 4 * 4 + 2 * half +
                    (run == 1 ? lane % 4 / 2 : lane % 2) +
                    lane / run % 2 * a.lanes());
  return pickLanes(joinLanes({a, b}), lanes);
}

std::pair<int, Val> TransposedBlock::findWord(int lowest, int highest) {
  assert(highest - lowest < 4 && "a quad's bytes are neighbours");
  auto word = words.lower_bound(highest - 3);
  if (word == words.end() || word->first > lowest) {
    // No piece leaves the block, since the last block ends the tensor.
    int start = std::min(lowest, format.blockBytes - pieceBytes);
    while ((lowest - start) / 4 != (highest - start) / 4)
      --start;
    assert(start >= 0 && "a piece fits the block");
    loadPiece(start);
    word = words.lower_bound(highest - 3);
  }
  return *word;
}

void TransposedBlock::loadPiece(int start) {
  std::array<Vals, 4> registers;
  for (int first = 0; first < width; first += isa.lanes) {
    Vals rows;
    for (int i = 0; i < 4; ++i) {
      Vals pieces;
      for (int row = first + i; row < first + isa.lanes; row += 4)
        pieces.push_back(
            load(vectorOf(4, i32()), firstRow + (row * rowBytes + start), 1));
      rows.push_back(joinLanes(pieces));
    }
    for (int word = 0; word < 4; ++word)
      registers[word].push_back(
          interleave(interleave(rows[0], rows[1], 1, word / 2),
                     interleave(rows[2], rows[3], 1, word / 2), 2, word % 2));
  }
  for (int word = 0; word < 4; ++word)
    words.emplace(start + 4 * word, joinLanes(registers[word]));
}

} // namespace moe::gen
