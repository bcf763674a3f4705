// A block does one job. Its warps share the tokens, which pass through shared
// memory. Each warp has two tiles of weights to itself, so those go straight to
// registers, a depth step ahead, and no format needs more shared memory.

#include "moe/KernelGen/Gpu/MultistageGemm.h"

#include "CooperativeStage.h"
#include "IntegerStage.h"

#include "moe/KernelGen/Builder/Warp.h"
#include "moe/KernelGen/Encodings/Fragment.h"
#include "moe/KernelGen/Encodings/RowScale.h"

using namespace mlir;

namespace moe::gen {
namespace {

/// A second copy of larger tiles, such as those of f32, would leave no room.
constexpr int mostWordsAhead = 48;
/// CDNA has more, but only for sums.
constexpr int mostRegisters = 256;
/// For factors and addresses. Found by trial, as AMD's back end needs more.
constexpr int nvidiaReserve = 56;
constexpr int amdReserve = 72;
/// What NVIDIA's driver takes from a multiprocessor for each block.
constexpr int sharedOverhead = 1024;

int rowsReadTogether(const MatrixAtom &atom) {
  return atom.kind == MatrixAtom::Kind::Dot
             ? 1
             : RingShape::piecesInBanks / atom.row.stride;
}

struct GemmShape {
  const Target &target;
  ArrayRef<PackedMatrix> matrices;
  RingShape ring;

  GemmShape(const Target &target, ArrayRef<PackedMatrix> matrices,
            MultistageGemmAttr schedule)
      : target(target), matrices(matrices),
        ring{.copiesAsync = target.has(Target::AsyncCopy),
             .threads =
                 target.has(Target::AsyncCopy) || cooperates() ? 128 : 256,
             .depth = matrices.front().tile.depth,
             .height = static_cast<int>(schedule.getTileHeight()),
             .rowsReadTogether = rowsReadTogether(atom()),
             .stages = static_cast<int>(schedule.getStages()),
             .isRounded = schedule.getIntegers(),
             .isPadded = target.isVulkan() && !schedule.getIntegers()} {}

  bool cooperates() const {
    return target.matrix == Target::Matrix::Cooperative;
  }
  bool exchangesBytes() const {
    return ring.isRounded && atom().kind != MatrixAtom::Kind::Dot;
  }
  int ringBytes() const { return ring.stages * ring.stageBytes(); }
  int sharedBytes() const {
    if (cooperates())
      return ringBytes() + ring.threads * CooperativeStage::pitch;
    return ringBytes() +
           (exchangesBytes() ? warps() * IntegerStage::exchangeBytes : 0);
  }
  int residentBlocks() const {
    const Target::Multiprocessor &unit = target.multiprocessor;
    return std::min({std::max(1, unit.registers / ring.threads / registers()),
                     unit.threads / ring.threads,
                     unit.sharedBytes / (sharedBytes() + sharedOverhead)});
  }
  const MatrixAtom &atom() const { return matrices.front().tile.atom; }
  /// The matrix of a warp's first or second tile.
  const PackedMatrix &matrix(int side) const {
    return side ? matrices.back() : matrices.front();
  }
  int sumsPerTile(int width) const {
    return width / atom().columns * atom().sumsPerLane();
  }
  int words() const { return matrix(0).tile.words + matrix(1).tile.words; }
  bool loadsAhead() const {
    return words() <= mostWordsAhead && target.registersPerThread > 128;
  }
  int lookUpRegisters(int side) const {
    const TileLayout &tile = matrix(side).tile;
    if (tile.format->grid)
      return 16;
    return tile.format->codebook.empty() || tile.holdsE2M1() ? 0 : 10;
  }
  /// Found by trial. The product of offsets makes ptxas copy sums.
  int offsetRegisters(int side) const {
    const Format &format = *matrix(side).tile.format;
    if (!format.zero && format.offset.empty())
      return 0;
    if (ring.isRounded)
      return 16;
    return target.family == Target::Family::NVVM ? 0 : 4;
  }
  int registers() const {
    // Four words are a piece: of both tiles, and of three runs of tokens.
    int copies = atom().kind == MatrixAtom::Kind::Replicated ? 2 : 1;
    int operands = 4 * (2 * copies * atom().strands() +
                        3 * atom().quartersPerLane() * atom().columnsPerLane());
    int sums = 2 * sumsPerTile(ring.height);
    // No two lanes then hold parts of one sum.
    if (cooperates()) {
      sums /= quarters;
      operands /= 2;
    }
    return sums + (loadsAhead() ? 2 : 1) * words() + operands +
           lookUpRegisters(0) + lookUpRegisters(1) + offsetRegisters(0) +
           offsetRegisters(1) +
           ring.passes(ring.height) * (ring.copiesAsync ? 2 : 5) +
           (target.family == Target::Family::NVVM ? nvidiaReserve : amdReserve);
  }
  int warps() const { return ring.threads / target.tileLanes(); }
  int64_t groups() const {
    return llvm::divideCeilSigned(matrix(0).tilesPerColumn(),
                                  warps() * matrix(0).tilesPerWarp);
  }
  /// Each has a copy of the main loop, so that few rows cost few operations.
  SmallVector<int> widths() const {
    SmallVector<int> all;
    for (int width = std::max(atom().columns, target.cooperative.columns);
         width < ring.height; width += std::min(width, tileHeightStep))
      all.push_back(width);
    all.push_back(ring.height);
    return all;
  }
};

class GemmKernel {
public:
  GemmKernel(const GemmRows &rows, const GemmShape &shape, const GemmJob &job)
      : rows(rows), shape(shape), atom(shape.atom()), job(job),
        memory(sharedMemory(shape.sharedBytes(), 128)),
        rowTile((job.group * shape.warps() + atom.warp().id()) *
                shape.matrix(0).tilesPerWarp) {
    Vals starts = rows.matmul.locate(rows.launch, job.expert);
    for (int side : {0, 1}) {
      const PackedMatrix &matrix = shape.matrix(side);
      // A spare warp repeats the last tile, and its results are dropped.
      Val own = min(rowTile + side * (matrix.tilesPerWarp - 1),
                    matrix.tilesPerColumn() - 1);
      Val weights = rows.launch.read(side ? rows.matmul.weights.back()
                                          : rows.matmul.weights.front());
      Val expert = weights + (side ? starts.back() : starts.front());
      tiles[side] = matrix.locate(expert, own);
      shrinks[side] = matrix.loadShrinks(expert, own);
    }
  }

  void emit() const {
    atNarrowestWidth(job.rows, shape.widths(), [&](int width, int fullRows) {
      rows.store(job, rowTile, multiply(width), fullRows);
    });
  }

private:
  /// Those of both tiles.
  Vals loadWords(Val step) const {
    Vals words;
    for (int side : {0, 1}) {
      const PackedMatrix &matrix = shape.matrix(side);
      words.append(matrix.tile.loadWords(matrix.advance(tiles[side], step)));
    }
    return words;
  }

  Stage stageOf(const TokenRing &ring, Val step, ArrayRef<Val> words) const {
    size_t firstWords = shape.matrix(0).tile.words;
    return {ring,
            step,
            {TileFragments(shape.matrix(0).tile, words.take_front(firstWords),
                           shrinks[0]),
             TileFragments(shape.matrix(1).tile, words.drop_front(firstWords),
                           shrinks[1])}};
  }

  Val exchange() const { return memory + shape.ringBytes(); }

  TileSums multiply(int width) const {
    if (shape.cooperates()) {
      CooperativeStage product(shape.target, atom, exchange(), width);
      return product.collect(
          accumulate(width, product.start(),
                     std::bind_front(&CooperativeStage::multiply, &product)));
    }
    size_t count = shape.sumsPerTile(width);
    Vals sums = accumulate(width, Vals(2 * count, constant(f32(), 0)),
                           [&](Stage &stage, MutableArrayRef<Val> own) {
                             if (shape.exchangesBytes())
                               IntegerStage(stage,
                                            exchange() +
                                                atom.warp().id() *
                                                    IntegerStage::exchangeBytes,
                                            own)
                                   .multiply();
                             else if (shape.ring.isRounded)
                               multiplyByIntegerDots(stage, own);
                             else
                               multiplyByAtom(stage, own);
                           });
    return {atom.collect(ArrayRef(sums).take_front(count)),
            atom.collect(ArrayRef(sums).drop_front(count))};
  }

  Vals accumulate(
      int width, Vals state,
      function_ref<void(Stage &, MutableArrayRef<Val>)> multiplyStage) const {
    const PackedMatrix &matrix = shape.matrix(0);
    Vals firstWords = shape.loadsAhead() ? loadWords(0) : Vals();
    // Rows past the job's repeat its last one.
    TokenRing ring(
        shape.ring, memory, rows.launch.read(rows.matmul.input.buffer),
        matrix.columns, width, [&](Val row) {
          return rows.inputRowOf(job.firstRow + min(row, job.rows - 1));
        });
    // The loop carries the sums, and then any words that were loaded ahead.
    size_t count = state.size();
    state.append(firstWords);
    state = forRange(
        0, matrix.depthSteps(), 1, state, [&](Val step, const Vals &last) {
          Vals sums(ArrayRef(last).take_front(count));
          // Before the ring's barrier, or ptxas would delay these loads.
          Vals loaded = loadWords(shape.loadsAhead()
                                      ? min(step + 1, matrix.depthSteps() - 1)
                                      : step);
          ArrayRef<Val> words = shape.loadsAhead()
                                    ? ArrayRef(last).drop_front(count)
                                    : ArrayRef(loaded);
          ring.advance(step, [&] {
            Stage stage = stageOf(ring, step, words);
            multiplyStage(stage, sums);
          });
          if (shape.loadsAhead())
            sums.append(loaded);
          return sums;
        });
    state.truncate(count);
    return state;
  }

  const GemmRows &rows;
  const GemmShape &shape;
  const MatrixAtom &atom;
  GemmJob job;
  Val memory, rowTile;
  std::array<TileAddress, 2> tiles;
  std::array<Vals, 2> shrinks;
};

} // namespace

bool canMultiplyBytes(const Target &target, const PackedMatrices &matrices) {
  return llvm::is_contained({Target::Matrix::MmaK16, Target::Matrix::Fma},
                            target.matrix) &&
         llvm::all_of(matrices, [](const PackedMatrix &matrix) {
           return matrix.tile.format->element.encoding == Encoding::Code;
         });
}

bool fits(const Target &target, const PackedMatrices &matrices,
          MultistageGemmAttr schedule) {
  GemmShape shape(target, matrices, schedule);
  // One block's warps are too few to hide the work between integer products.
  if (shape.exchangesBytes() && shape.residentBlocks() < 2 &&
      shape.ring.height > tileHeightStep)
    return false;
  // The lowest tile is used even if it spills.
  return (shape.ring.height == lowestTile(target) ||
          shape.registers() <=
              std::min(target.registersPerThread, mostRegisters)) &&
         shape.sharedBytes() <= target.sharedBytesPerBlock &&
         (shape.ring.copiesAsync || shape.ring.stages == fewestStages);
}

int countResidentBlocks(const Target &target, const PackedMatrices &matrices,
                        MultistageGemmAttr schedule) {
  return GemmShape(target, matrices, schedule).residentBlocks();
}

Launch multistageGemm(const Matmul &matmul, MultistageGemmAttr schedule,
                      const SortedPairs &sorted) {
  GemmShape shape(matmul.target, matmul.matrices, schedule);
  auto body = [&](Launch &launch, Val tokens) {
    GemmRows rows{launch, matmul, sorted};
    GemmJobs jobs{launch.read(sorted.tiles), tokens, sorted.tileHeight,
                  shape.groups()};
    ifThen(blockId() < jobs.count(),
           [&] { GemmKernel(rows, shape, jobs.at(blockId())).emit(); });
  };
  return {matmul.op.getLoc(),
          "gemm",
          {{.threads = shape.ring.threads,
            .residentBlocks = std::max(1, shape.residentBlocks())}},
          GemmJobs::most(matmul, sorted.tileHeight, shape.groups()),
          body};
}

} // namespace moe::gen
