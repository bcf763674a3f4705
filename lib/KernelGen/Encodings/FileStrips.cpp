#include "moe/KernelGen/Encodings/FileStrips.h"

#include "moe/KernelGen/Builder/Vectors.h"
#include "moe/KernelGen/Encodings/Decode.h"

#include <map>

using namespace mlir;

namespace moe::gen {

using Kind = BlockExpr::Kind;

/// Every instruction set loads and shuffles pieces of four words.
static constexpr int pieceBytes = 16;

/// Whether the low byte of its value needs only the low bytes of its parts.
static bool isBytewise(const BlockExpr &expr) {
  if (!expr.readsBlock())
    return true;
  switch (expr.kind()) {
  case Kind::Byte:
    return !expr.operand(0).readsBlock();
  case Kind::Shr:
    return expr.operand(0).kind() == Kind::Byte &&
           isBytewise(expr.operand(0)) && !expr.operand(1).readsBlock();
  case Kind::Add:
  case Kind::And:
  case Kind::Or:
  case Kind::Shl:
    return isBytewise(expr.operand(0)) && isBytewise(expr.operand(1));
  default:
    return false;
  }
}

bool FileStrips::supports(const InstructionSet &isa, const Format &format) {
  return ByteDot::supports(isa, format) && isBytewise(format.element.bits);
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

namespace {

/// One block of each of a strip's rows. Its words are loaded at their first
/// use, so keep it within one block of code.
class TransposedBlock {
public:
  TransposedBlock(const ByteDot &dot, Val firstRow, int64_t rowBytes)
      : isa(*dot.isa), format(*dot.format), firstRow(firstRow),
        rowBytes(rowBytes) {}

  /// An i32 for each row, of `expr` at one element.
  Val evaluate(const BlockExpr &expr, int element) {
    if (!expr.readsBlock())
      return constant(vectorOf(isa.stripWidth, i32()),
                      expr.evaluate(element, nullptr));
    if (expr.kind() != Kind::Byte)
      return emitOperator(expr, [&](const BlockExpr &operand) {
        return evaluate(operand, element);
      });
    int offset = expr.operand(0).evaluate(element, nullptr);
    auto [start, word] = findWord(offset, offset);
    return (word >> (8 * (offset - start))) & 255;
  }

  /// Four i8 for each row, of `expr` at the elements from `first` on.
  Val evaluateQuad(const BlockExpr &expr, int first) {
    auto repeatQuad = [&](const BlockExpr &ofIndex) {
      SmallVector<int64_t> values;
      for (int lane = 0; lane < 4 * isa.stripWidth; ++lane)
        values.push_back(ofIndex.evaluate(first + lane % 4, nullptr));
      return values;
    };
    if (!expr.readsBlock())
      return constantVector(i8(), repeatQuad(expr));
    if (expr.kind() != Kind::Byte)
      return emitOperator(expr, [&](const BlockExpr &operand) {
        return evaluateQuad(operand, first);
      });
    SmallVector<int64_t> lanes = repeatQuad(expr.operand(0));
    auto [lowest, highest] = std::ranges::minmax(lanes);
    auto [start, word] =
        findWord(static_cast<int>(lowest), static_cast<int>(highest));
    for (auto [index, lane] : llvm::enumerate(lanes))
      lane += static_cast<int64_t>(index / 4 * 4) - start;
    return pickLanes(bitcast(word, vectorOf(4 * isa.stripWidth, i8())), lanes);
  }

private:
  /// A word that has the bytes from `lowest` to `highest`, and its offset.
  std::pair<int, Val> findWord(int lowest, int highest) {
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

  void loadPiece(int start) {
    std::array<Vals, 4> registers;
    for (int first = 0; first < isa.stripWidth; first += isa.lanes) {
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

  const InstructionSet &isa;
  const Format &format;
  Val firstRow;
  int64_t rowBytes;
  /// By their offset in the block.
  std::map<int, Val> words;
};

} // namespace

Vals FileStrips::forEachStep(Val strip, Val firstBlock, Val count,
                             ArrayRef<Val> initial, StepBody body) const {
  const Format &format = *dot.format;
  return forRange(0, count, 1, initial, [&](Val index, Vals carried) {
    TransposedBlock block(dot, strip + (firstBlock + index) * format.blockBytes,
                          format.rowBytes(depth));
    int first = 0;
    auto loadField = [&](const Field &field, int group) {
      return decodeField(field.encoding,
                         block.evaluate(field.bits, first + group * dot.group));
    };
    auto loadCodes = [&](int quad) {
      return bitcast(block.evaluateQuad(format.element.bits, first + 4 * quad),
                     vectorOf(width, i32()));
    };
    StripStep weights =
        makeStep(loadBlockFactors(loadField), loadField, loadCodes);
    for (int step = 0; step < stepsPerBlock(); ++step, first += roundedBlock)
      carried = body(weights, index * stepsPerBlock() + step, carried);
    return carried;
  });
}

} // namespace moe::gen
