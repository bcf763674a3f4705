// A part is as wide as a block of rounded activations, so that its results can
// be rounded for the next product at once.

#include "StripProduct.h"
#include "moe/KernelGen/Builder/Vectors.h"
#include "moe/KernelGen/Cpu/Matmul.h"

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

  void emitPart(const RowTile &tile, Val part) const {
    forRange(tile.rows, [&](Val i) {
      Val row = operands.tiles.rowOf(tile.first + i);
      storeAt(row / matmul.rowsPerInput * input.rowBytes(matmul.depth),
              inputOffsets, i);
      // A tile's rows are scattered, and the stores would wait for each.
      prefetchBytes(resultOf(row, part), resultBytes(integerPartColumns),
                    CacheLevel::Second);
    });
    ifThen(tile.expert >= 0, [&] {
      // Weights of one format share their code.
      size_t count = matmul.weights.size();
      if (matmul.weights.front().format == matmul.weights.back().format)
        return multiply(tile, part, 0, count - 1);
      for (size_t i = 0; i < count; ++i)
        multiply(tile, part, i, i);
    });
    forRange(tile.rows, [&](Val i) { finishRow(tile, i, part); });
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

  /// For the weights from `first` to `last`, which are one or two.
  void multiply(const RowTile &tile, Val part, size_t first,
                size_t last) const {
    StripLayout layout(*matmul.isa, *matmul.weights[first].format);
    int64_t strips = integerPartColumns / layout.width;
    int64_t stripBytes = layout.stripBytes(matmul.depth);
    auto firstStripOf = [&](size_t index) {
      const CpuMatmul::Weight &weight = matmul.weights[index];
      Val row = tile.expert * weight.rowsPerExpert + weight.firstRow +
                part * integerPartColumns;
      return operands.weights[index] + row / layout.width * stripBytes;
    };
    forRange(wide(first * strips), (last + 1) * strips, 1, [&](Val i) {
      Val weight = i / strips;
      Val strip = i % strips;
      Val start =
          select(weight == first, firstStripOf(first), firstStripOf(last));
      auto inputOf = [&](Val row) {
        return operands.input + loadAt(i64(), inputOffsets, row);
      };
      auto sumsOfStrip = [&](Val row) {
        return sumsOf(weight, row) + strip * (layout.width * 4);
      };
      StripProduct{layout,       input,
                   matmul.depth, start + strip * stripBytes,
                   inputOf,      sumsOfStrip}
          .emit(tile.rows);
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
      [&](const RowTile &tile, Val part) { emitter.emitPart(tile, part); });
}

} // namespace moe::gen
