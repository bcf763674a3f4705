// A lone row is multiplied by the weights as they arrive. For more rows, a
// block decodes a few weight rows into a panel that stays in the first-level
// cache.

#include "moe/KernelGen/Builder/Vectors.h"
#include "moe/KernelGen/Cpu/Matmul.h"
#include "moe/KernelGen/Encodings/Decode.h"

#include <numeric>

using namespace mlir;

namespace moe::gen {

/// 3 x 4 sums, 3 inputs and a weight fill AVX2's 16 registers, and AVX-512 has
/// room for 3 x 8.
static constexpr int passRows = 3;
static int64_t countPanelRows(int lanes) { return lanes / 2; }
/// Half of the smallest first-level cache.
static constexpr int64_t mostPanelBytes = 16 << 10;

/// The elements that are decoded at once. Floats have no blocks, and go 32 at a
/// time if they can.
static int64_t getStep(const CpuMatmul &matmul, int lanes) {
  int64_t step = matmul.depth / lanes * lanes % 32 == 0 ? 32 : lanes;
  for (const CpuMatmul::Weight &weight : matmul.weights)
    step = std::lcm(step, weight.format->blockSize);
  return step;
}

static int64_t getPanelDepth(int64_t depth, int64_t panelRows, int64_t step) {
  int64_t panels =
      llvm::divideCeilSigned(depth * panelRows * 4, mostPanelBytes);
  return llvm::divideCeilSigned(depth, panels * step) * step;
}

namespace {

class FloatEmitter {
public:
  FloatEmitter(const CpuMatmul &matmul, const CpuMatmul::Operands &operands,
               CpuMatmul::Epilogue epilogue)
      : matmul(matmul), operands(operands), epilogue(epilogue),
        lanes(std::max(8, matmul.isa->lanes)),
        weightCount(static_cast<int64_t>(matmul.weights.size())),
        panelColumns(
            std::gcd(countPanelRows(lanes) / weightCount, matmul.columns)),
        panelRows(panelColumns * weightCount), step(getStep(matmul, lanes)),
        panelDepth(getPanelDepth(matmul.depth, panelRows, step)),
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
  Val inPanel(Val panelRow, Val k) const {
    return panel + (k * panelRows + panelRow * lanes) * 4;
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
    forRange(firstColumn, endColumn, panelColumns, [&](Val column) {
      ifElse(
          rows == 1, [&] { multiplyLoneRow(expert, first, column); },
          [&] { multiplyByPanels(expert, first, rows, column); });
      forRange(rows, [&](Val row) { finishRow(expert, first, row, column); });
    });
  }

  /// Calls `visit` with each row of the panel and the weights that it stands
  /// for.
  void
  forEachPanelRow(Val expert, Val column,
                  function_ref<void(Val, const Format &, Val)> visit) const {
    for (int64_t weight = 0; weight < weightCount; ++weight)
      forRange(wide(panelColumns), [&](Val i) {
        visit(i + weight * panelColumns, *matmul.weights[weight].format,
              weightRow(weight, expert, column + i));
      });
  }

  /// The vectors of the step from `k` on.
  Vals decodeStep(const Format &format, Val row, Val k) const {
    Val bytes = row + k / format.blockSize * format.blockBytes;
    Vals vectors;
    for (int first = 0; first < step; first += lanes)
      vectors.push_back(decodeRun(
          format, bytes + first / format.blockSize * format.blockBytes,
          first % format.blockSize, lanes));
    return vectors;
  }

  /// Memory serves one row after the other faster than several at once.
  void multiplyLoneRow(Val expert, Val sorted, Val column) const {
    Val input = inputOf(sorted);
    forEachPanelRow(
        expert, column, [&](Val index, const Format &format, Val row) {
          auto addStep = [&](Val k, Vals sum) {
            int64_t bytes = format.rowBytes(step);
            prefetchBytes(row + (k / step * bytes + streamAheadBytes), bytes,
                          CacheLevel::First);
            for (auto [i, weights] :
                 llvm::enumerate(decodeStep(format, row, k)))
              sum[0] =
                  fma(weights, loadAt(vector, input, k + i * lanes), sum[0]);
            return sum;
          };
          store(forRange(0, wide(vectorDepth), step, constant(vector, 0),
                         addStep)[0],
                partialSum(0, index));
        });
  }

  void decodePanel(Val expert, Val column, Val begin, Val depth) const {
    forEachPanelRow(
        expert, column, [&](Val index, const Format &format, Val row) {
          forRange(0, depth, step, [&](Val k) {
            for (auto [i, weights] :
                 llvm::enumerate(decodeStep(format, row, begin + k)))
              store(weights, inPanel(index, k + i * lanes));
          });
        });
  }

  /// Where a pass prefetches a weight, and how far that moves with each vector.
  /// There are two passes or more, so no stride is longer than `bytes`.
  struct Prefetch {
    Val start, stride;
    int64_t bytes;
  };

  /// The passes over these columns fetch equal shares of the next ones, so that
  /// memory is never idle.
  Prefetch sharePrefetch(int64_t weight, Val expert, Val column, Val begin,
                         Val depth, Val pass, Val passes) const {
    int64_t vectorBytes = llvm::divideCeilSigned(
        panelColumns * matmul.weights[weight].format->rowBytes(step) * lanes,
        step);
    Val stride = ceilDiv(vectorBytes, passes);
    return {weightRow(weight, expert, column + panelColumns) +
                (begin / lanes * vectorBytes + pass * (depth / lanes) * stride),
            stride, vectorBytes / 2};
  }

  void multiplyByPanels(Val expert, Val first, Val rows, Val column) const {
    forRange(rows * panelRows,
             [&](Val i) { store(constant(vector, 0), partialSum(0, i)); });
    Val fullPasses = rows / passRows;
    Val passes = fullPasses + rows % passRows;
    forRange(0, wide(vectorDepth), panelDepth, [&](Val begin) {
      Val depth = min(vectorDepth - begin, panelDepth);
      decodePanel(expert, column, begin, depth);
      forRange(passes, [&](Val pass) {
        SmallVector<Prefetch> prefetches;
        for (int64_t weight = 0; weight < weightCount; ++weight)
          prefetches.push_back(sharePrefetch(weight, expert, column, begin,
                                             depth, pass, passes));
        auto multiply = [&](int count, Val row) {
          multiplyRows(count, first, row, begin, depth, prefetches);
        };
        ifElse(
            pass < fullPasses, [&] { multiply(passRows, pass * passRows); },
            [&] { multiply(1, rows - passes + pass); });
      });
    });
  }

  void multiplyRows(int rows, Val first, Val rowInRun, Val begin, Val depth,
                    ArrayRef<Prefetch> prefetches) const {
    Vals inputs;
    Vals slots;
    for (int row = 0; row < rows; ++row) {
      inputs.push_back(inputOf(first + rowInRun + row) + begin * 4);
      for (int64_t i = 0; i < panelRows; ++i)
        slots.push_back(partialSum(rowInRun + row, i));
    }
    auto initial = llvm::map_to_vector(
        slots, [&](Val slot) { return load(vector, slot); });
    Vals sums =
        forRange(0, depth / lanes, 1, initial, [&](Val index, Vals next) {
          for (auto [start, stride, bytes] : prefetches)
            prefetchBytes(start + index * stride, bytes, CacheLevel::Second);
          Val k = index * lanes;
          auto x = llvm::map_to_vector(
              inputs, [&](Val input) { return loadAt(vector, input, k); });
          for (int64_t i = 0; i < panelRows; ++i) {
            Val weight = load(vector, inPanel(i, k));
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

  void finishRow(Val expert, Val first, Val rowInRun, Val column) const {
    Val sorted = first + rowInRun;
    Vals sums;
    for (int64_t weight = 0; weight < weightCount; ++weight) {
      Val sum = sumLanes(load(vectorOf(panelColumns * lanes, f32()),
                              partialSum(rowInRun, weight * panelColumns)),
                         panelColumns);
      for (int64_t k = vectorDepth; k < matmul.depth; ++k) {
        Vals factors;
        for (int64_t i = 0; i < panelColumns; ++i)
          factors.push_back(decodeElement(*matmul.weights[weight].format,
                                          weightRow(weight, expert, column + i),
                                          k));
        sum = fma(makeVector(factors),
                  loadAt(f32(), inputOf(sorted), k).as(sum.type()), sum);
      }
      sums.push_back(sum);
    }
    Val row = rowOf(sorted);
    storeResult(epilogue(sums, expert, row, column), row, column);
  }

  const CpuMatmul &matmul;
  const CpuMatmul::Operands &operands;
  CpuMatmul::Epilogue epilogue;
  int lanes;
  int64_t weightCount;
  int64_t panelColumns;
  /// `panelColumns` rows of each weight in turn.
  int64_t panelRows;
  int64_t step;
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
