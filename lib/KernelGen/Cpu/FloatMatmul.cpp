// A block decodes a few weight rows into a panel that stays in the first-level
// cache, and multiplies all of its rows of that expert by the panel.

#include "moe/KernelGen/Builder/Vectors.h"
#include "moe/KernelGen/Cpu/Matmul.h"
#include "moe/KernelGen/Encodings/Decode.h"

#include <numeric>

using namespace mlir;

namespace moe::gen {

/// 3 x 4 sums, 3 inputs and a weight fill AVX2's 16 registers.
static constexpr int passRows = 3;
static constexpr int64_t maxPanelRows = 4;

/// About 1024 elements, in whole blocks of every weight.
static int64_t getPanelDepth(const CpuMatmul &matmul, int lanes) {
  int64_t unit = lanes;
  for (const CpuMatmul::Weight &weight : matmul.weights)
    unit = std::lcm(unit, weight.format->blockSize);
  return llvm::divideCeilSigned(int64_t{1024}, unit) * unit;
}

namespace {

class FloatEmitter {
public:
  FloatEmitter(const CpuMatmul &matmul, const CpuMatmul::Operands &operands,
               CpuMatmul::Epilogue epilogue)
      : matmul(matmul), operands(operands), epilogue(epilogue),
        lanes(std::max(8, matmul.isa->lanes)),
        weightCount(static_cast<int64_t>(matmul.weights.size())),
        panelColumns(std::min(maxPanelRows / weightCount, matmul.columns)),
        panelRows(panelColumns * weightCount),
        panelDepth(getPanelDepth(matmul, lanes)),
        vectorDepth(matmul.depth / lanes * lanes),
        vector(vectorOf(lanes, f32())),
        panel(stackMemory(panelRows * panelDepth * 4)),
        partialSums(stackMemory(RowTile::maxRows * panelRows * lanes * 4)) {}

  void emitPart(const RowTile &tile, Val part) {
    firstColumn = part * floatPartColumns;
    endColumn = min(firstColumn + floatPartColumns, matmul.columns);
    Val end = tile.first + tile.rows;
    ifElse(
        tile.expert >= 0, [&] { multiplyRun(tile.expert, tile.first, end); },
        [&] { zeroRun(tile.first, end); });
  }

private:
  Val rowOf(Val sorted) const { return operands.tiles.rowOf(sorted); }
  Val inputOf(Val sorted) const {
    return operands.input +
           rowOf(sorted) / matmul.rowsPerInput * (matmul.depth * 4);
  }
  Val weightRow(int64_t index, Val expert, Val column) const {
    const CpuMatmul::Weight &weight = matmul.weights[index];
    return operands.weights[index] +
           (expert * weight.rowsPerExpert + weight.firstRow + column) *
               weight.format->rowBytes(matmul.depth);
  }
  Val partialSum(Val rowInRun, Val panelRow) const {
    return partialSums + (rowInRun * panelRows + panelRow) * (lanes * 4);
  }
  void storeResult(Val value, Val row, Val column) const {
    storeAt(value, operands.result, row * matmul.columns + column);
  }

  void zeroRun(Val first, Val end) const {
    forRange(first, end, 1, [&](Val sorted) {
      Val row = rowOf(sorted);
      forRange(firstColumn, endColumn, 1,
               [&](Val column) { storeResult(0.0, row, column); });
    });
  }

  /// The sorted rows from `first` to `end` are all the expert's.
  void multiplyRun(Val expert, Val first, Val end) const {
    Val rows = end - first;
    Val inPasses = rows - rows % passRows;
    forRange(firstColumn, endColumn, panelColumns, [&](Val column) {
      forRange(rows * panelRows,
               [&](Val i) { store(constant(vector, 0), partialSum(0, i)); });
      forRange(0, wide(vectorDepth), panelDepth, [&](Val begin) {
        Val depth = min(vectorDepth - begin, panelDepth);
        for (int64_t weight = 0; weight < weightCount; ++weight)
          decodePanel(weight, expert, column, begin, depth);
        forRange(0, inPasses, passRows, [&](Val row) {
          multiplyRows(passRows, first, row, begin, depth);
        });
        forRange(inPasses, rows, 1,
                 [&](Val row) { multiplyRows(1, first, row, begin, depth); });
      });
      forRange(rows, [&](Val row) { finishRow(expert, first, row, column); });
    });
  }

  void decodePanel(int64_t weight, Val expert, Val column, Val begin,
                   Val depth) const {
    const Format &format = *matmul.weights[weight].format;
    // Floats have no blocks, and go 32 at a time if they can.
    int step = std::max(format.blockSize, vectorDepth % 32 == 0 ? 32 : lanes);
    int64_t nextPanel = panelColumns * format.rowBytes(matmul.depth);
    forRange(wide(panelColumns), [&](Val i) {
      // Columns past the last repeat it, and are never stored.
      Val source = weightRow(weight, expert, min(column + i, endColumn - 1)) +
                   begin / format.blockSize * format.blockBytes;
      Val target = panel + (i + weight * panelColumns) * (panelDepth * 4);
      forRange(depth / step, [&](Val block) {
        Val bytes = source + block * format.rowBytes(step);
        prefetchBytes(bytes + nextPanel, format.rowBytes(step),
                      CacheLevel::Second);
        for (int first = 0; first < step; first += lanes)
          storeAt(decodeRun(format, bytes, first, lanes), target,
                  block * step + first);
      });
    });
  }

  void multiplyRows(int rows, Val first, Val rowInRun, Val begin,
                    Val depth) const {
    Vals inputs;
    Vals slots;
    for (int row = 0; row < rows; ++row) {
      inputs.push_back(inputOf(first + rowInRun + row) + begin * 4);
      for (int64_t i = 0; i < panelRows; ++i)
        slots.push_back(partialSum(rowInRun + row, i));
    }
    auto initial = llvm::map_to_vector(
        slots, [&](Val slot) { return load(vector, slot); });
    Vals sums = forRange(0, depth, lanes, initial, [&](Val k, Vals next) {
      auto x = llvm::map_to_vector(
          inputs, [&](Val input) { return loadAt(vector, input, k); });
      for (int64_t i = 0; i < panelRows; ++i) {
        Val weight = loadAt(vector, panel, k + i * panelDepth);
        for (int row = 0; row < rows; ++row) {
          Val &sum = next[row * panelRows + i];
          sum = fma(weight, x[row], sum);
        }
      }
      return next;
    });
    for (auto [sum, slot] : llvm::zip(sums, slots))
      store(sum, slot);
  }

  void finishRow(Val expert, Val first, Val rowInRun, Val panelColumn) const {
    Val sorted = first + rowInRun;
    forRange(min(endColumn - panelColumn, panelColumns), [&](Val i) {
      Val column = panelColumn + i;
      Vals sums;
      for (int64_t weight = 0; weight < weightCount; ++weight) {
        Val sum = sumLanes(
            load(vector, partialSum(rowInRun, i + weight * panelColumns)));
        for (int64_t k = vectorDepth; k < matmul.depth; ++k) {
          Val factor = decodeElement(*matmul.weights[weight].format,
                                     weightRow(weight, expert, column), k);
          sum = fma(factor, loadAt(f32(), inputOf(sorted), k), sum);
        }
        sums.push_back(sum);
      }
      Val row = rowOf(sorted);
      storeResult(epilogue(sums, expert, row, column), row, column);
    });
  }

  const CpuMatmul &matmul;
  const CpuMatmul::Operands &operands;
  CpuMatmul::Epilogue epilogue;
  int lanes;
  int64_t weightCount;
  int64_t panelColumns;
  /// `panelColumns` rows of each weight in turn.
  int64_t panelRows;
  int64_t panelDepth;
  /// Only float formats leave a rest, which is added element by element.
  int64_t vectorDepth;
  Type vector;
  Val panel;
  /// A vector for each row of the run and each row of the panel.
  Val partialSums;
  Val firstColumn;
  Val endColumn;
};

} // namespace

void emitFloatMatmul(const CpuMatmul &matmul,
                     const CpuMatmul::Operands &operands,
                     CpuMatmul::Epilogue epilogue) {
  FloatEmitter emitter(matmul, operands, epilogue);
  operands.tiles.forEach(
      llvm::divideCeilSigned(matmul.columns, floatPartColumns),
      [&](const TilePart &part, const TilePart &) {
        emitter.emitPart(part.tile, part.index);
      });
}

} // namespace moe::gen
