// A part is as wide as a block of rounded activations, so that its results can
// be rounded for the next product at once.

#include "StripProduct.h"
#include "moe/KernelGen/Builder/Vectors.h"
#include "moe/KernelGen/Cpu/Matmul.h"
#include "moe/KernelGen/Encodings/FileStrips.h"
#include "moe/KernelGen/Encodings/StripLayout.h"

#include <numeric>

using namespace mlir;

namespace moe::gen {

static constexpr int64_t partBytes = integerPartColumns * 4;

namespace {

class IntegerEmitter {
public:
  IntegerEmitter(const CpuMatmul &matmul, const RoundedRows &input,
                 const RoundedRows *result, const CpuMatmul::Operands &operands,
                 CpuMatmul::Epilogue epilogue)
      : matmul(matmul), input(input), result(result), operands(operands),
        epilogue(epilogue), sums(stackMemory(std::ssize(matmul.weights) *
                                             RowTile::maxRows * partBytes)),
        inputOffsets(stackMemory(RowTile::maxRows * 8)) {
    assert(RowTile::maxRows % matmul.isa->registerRows == 0);
  }

  void emitPart(const TilePart &part, const TilePart &next) const {
    const RowTile &tile = part.tile;
    forRange(tile.rows, [&](Val i) {
      Val row = operands.tiles.rowOf(tile.first + i);
      storeAt(row / matmul.rowsPerInput * input.rowBytes(matmul.depth),
              inputOffsets, i);
      // A tile's rows are scattered, and the stores would wait for each.
      prefetchBytes(resultOf(row, part.index), resultBytes(integerPartColumns),
                    CacheLevel::Second);
    });
    ifThen(tile.expert >= 0, [&] {
      // Weights of one format share their code.
      size_t count = matmul.weights.size();
      if (matmul.weights.front().format == matmul.weights.back().format)
        return multiply(part, next, 0, count - 1);
      for (size_t i = 0; i < count; ++i)
        multiply(part, next, i, i);
    });
    forRange(tile.rows, [&](Val i) { finishRow(tile, i, part.index); });
  }

private:
  Val sumsOf(Val weight, Val rowInTile) const {
    return sums + (weight * RowTile::maxRows + rowInTile) * partBytes;
  }
  int64_t resultBytes(int64_t columns) const {
    return result ? result->rowBytes(columns) : columns * 4;
  }
  Val resultOf(Val row, Val part) const {
    return operands.result + (row * resultBytes(matmul.columns) +
                              part * resultBytes(integerPartColumns));
  }

  std::unique_ptr<Strips>
  describeStrips(const CpuMatmul::Weight &weight) const {
    if (weight.isPacked)
      return std::make_unique<StripLayout>(*matmul.isa, *weight.format);
    return std::make_unique<FileStrips>(*matmul.isa, *weight.format,
                                        matmul.depth);
  }

  Val firstStripOf(const TilePart &part, size_t index) const {
    const CpuMatmul::Weight &weight = matmul.weights[index];
    Val row = part.tile.expert * weight.rowsPerExpert + weight.firstRow +
              part.index * integerPartColumns;
    std::unique_ptr<Strips> layout = describeStrips(weight);
    return operands.weights[index] +
           (weight.isPacked
                ? row / layout->width * layout->stripBytes(matmul.depth)
                : row * weight.format->rowBytes(matmul.depth));
  }

  /// For the weights from `first` to `last`, which are one or two.
  void multiply(const TilePart &part, const TilePart &next, size_t first,
                size_t last) const {
    std::unique_ptr<Strips> layout = describeStrips(matmul.weights[first]);
    int64_t strips = integerPartColumns / layout->width;
    auto addressOf = [&](Val i) {
      return select(i / strips == first, firstStripOf(part, first),
                    firstStripOf(part, last)) +
             i % strips * layout->stripBytes(matmul.depth);
    };
    int64_t end = static_cast<int64_t>(last + 1) * strips;
    Val afterLast = last + 1 < matmul.weights.size()
                        ? firstStripOf(part, last + 1)
                        : firstStripOf(next, 0);
    forRange(wide(first * strips), end, 1, [&](Val i) {
      Val following = matmul.weights[first].isPacked
                          ? Val()
                          : select(i + 1 < end, addressOf(i + 1), afterLast);
      auto inputOf = [&](Val row) {
        return operands.input + loadAt(i64(), inputOffsets, row);
      };
      auto sumsOfStrip = [&](Val row) {
        return sumsOf(i / strips, row) + i % strips * (layout->width * 4);
      };
      StripProduct{*layout,   input,   matmul.depth, addressOf(i),
                   following, inputOf, sumsOfStrip}
          .emit(part.tile.rows);
    });
  }

  void finishRow(const RowTile &tile, Val rowInTile, Val part) const {
    int lanes = static_cast<int>(std::gcd(matmul.columns, matmul.isa->lanes));
    Type type = vectorOf(lanes, f32());
    Val row = operands.tiles.rowOf(tile.first + rowInTile);
    Val firstColumn = part * integerPartColumns;
    Val values = result ? sumsOf(0, rowInTile) : resultOf(row, part);
    Val columns = min(matmul.columns - firstColumn, integerPartColumns);
    forRange(0, columns, lanes, [&](Val i) {
      auto finish = [&]() -> Val {
        Vals products;
        for (size_t weight = 0; weight < matmul.weights.size(); ++weight)
          products.push_back(loadAt(type, sumsOf(weight, rowInTile), i));
        return epilogue(products, tile.expert, row, firstColumn + i).as(type);
      };
      storeAt(valueIf(tile.expert >= 0, finish, 0), values, i);
    });
    if (result)
      result->round(values, resultOf(row, part));
  }

  const CpuMatmul &matmul;
  const RoundedRows &input;
  const RoundedRows *result;
  const CpuMatmul::Operands &operands;
  CpuMatmul::Epilogue epilogue;
  /// A part's f32 for each weight and each row of the tile.
  Val sums;
  Val inputOffsets;
};

} // namespace

void emitIntegerMatmul(const CpuMatmul &matmul, const RoundedRows &input,
                       const RoundedRows *result,
                       const CpuMatmul::Operands &operands,
                       CpuMatmul::Epilogue epilogue) {
  IntegerEmitter emitter(matmul, input, result, operands, epilogue);
  operands.tiles.forEach(
      llvm::divideCeilSigned(matmul.columns, integerPartColumns),
      [&](const TilePart &part, const TilePart &next) {
        emitter.emitPart(part, next);
      });
}

} // namespace moe::gen
