// A block does one job. Its warps share the tokens, which pass through shared
// memory. Each warp has two tiles of weights to itself, so those go straight to
// registers, a depth step ahead, and no format needs more shared memory.

#include "moe/KernelGen/Gpu/MultistageGemm.h"

#include "GemmShape.h"

#include "moe/KernelGen/Builder/Warp.h"
#include "moe/KernelGen/Encodings/Fragment.h"
#include "moe/KernelGen/Encodings/RowScale.h"

using namespace mlir;

namespace moe::gen {

using namespace multistage;

namespace {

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
      Val own = ownTile(side, rowTile);
      Val weights = rows.launch.read(side ? rows.matmul.weights.back()
                                          : rows.matmul.weights.front());
      experts[side] = weights + (side ? starts.back() : starts.front());
      tiles[side] = matrix.locate(experts[side], own);
      shrinks[side] = matrix.loadShrinks(experts[side], own);
    }
  }

  void emit() {
    atNarrowestWidth(job.rows, shape.widths(), [&](int width, int fullRows) {
      TileSums sums = multiply(width);
      rows.store(job, rowTile, sums, fullRows, roots);
    });
  }

private:
  /// A spare warp repeats the last tile, and its results are dropped.
  Val ownTile(int side, Val first) const {
    const PackedMatrix &matrix = shape.matrix(side);
    return min(first + side * (matrix.tilesPerWarp - 1),
               matrix.tilesPerColumn() - 1);
  }

  Vals loadTile(int side, Val step) const {
    const PackedMatrix &matrix = shape.matrix(side);
    // Dot products take a step in one part, and leave no room for addresses.
    TileAddress tile =
        shape.ring.isCramped && shape.ring.isRounded
            ? matrix.locate(experts[side],
                            ownTile(side, rowTile + hiddenZero(step)))
            : tiles[side];
    return matrix.loadWords(tile, step);
  }

  /// Those of both tiles.
  Vals loadWords(Val step) const {
    Vals words = loadTile(0, step);
    words.append(loadTile(1, step));
    return words;
  }

  Stage stageOf(const TokenRing &ring, Val step, ArrayRef<Val> words,
                function_ref<Vals(int, Val)> load) const {
    size_t firstWords = shape.matrix(0).tile.words;
    return {ring,
            step,
            {TileFragments(shape.matrix(0).tile, words.take_front(firstWords),
                           shrinks[0]),
             TileFragments(shape.matrix(1).tile, words.drop_front(firstWords),
                           shrinks[1])},
            load};
  }

  Val exchange() const { return memory + shape.ringBytes(); }

  TileSums multiply(int width) {
    if (shape.cooperates()) {
      CooperativeStage product(shape.target, atom, exchange(), width);
      auto multiplyStage =
          std::bind_front(&CooperativeStage::multiply, &product);
      return product.collect(
          shape.findsRoots()
              ? accumulateUnscaled(width, product.start(), multiplyStage)
              : accumulate(width, product.start(), multiplyStage));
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
                             else if (atom.element.isF32())
                               multiplyInF32(stage, own);
                             else
                               multiplyByAtom(stage, own);
                           });
    return {atom.collect(ArrayRef(sums).take_front(count)),
            atom.collect(ArrayRef(sums).drop_front(count))};
  }

  using StageProduct = function_ref<void(Stage &, MutableArrayRef<Val>)>;

  /// Nothing has measured the rows. So they get the scale that suits trained
  /// weights, and the block starts again if one of them proves not to fit it.
  Vals accumulateUnscaled(int width, const Vals &zeros,
                          StageProduct multiplyStage) {
    size_t count = zeros.size();
    int strands = atom.strands();
    Val misfit = memory + (shape.sharedBytes() - voteBytes);
    ifThen(threadId() == 0, [&] { store(0, misfit); });
    auto takeRoots = [&](ArrayRef<Val> state) {
      for (int side : {0, 1}) {
        roots[side] = Vals(state.slice(count + side * strands, strands));
        if (!shape.matrix(side).tile.scalesRows())
          roots[side].clear();
        shrinks[side] = llvm::map_to_vector(roots[side], shrinkFor);
      }
    };
    auto attempt = [&](Val, const Vals &last) {
      takeRoots(last);
      Vals state = zeros;
      state.append(2 * strands, constant(i32(), 0));
      state =
          accumulate(width, state, [&](Stage &stage, MutableArrayRef<Val> own) {
            for (int side : {0, 1})
              stage.tiles[side].measureInto(
                  own.slice(count + side * strands, strands));
            multiplyStage(stage, own.take_front(count));
          });
      MutableArrayRef<Val> found = MutableArrayRef(state).drop_front(count);
      for (Val &largest : found) {
        largest = atom.depth.reduce(largest, max);
        ifThen(!fitsUsualRoot(largest), [&] { store(1, misfit); });
      }
      barrier();
      for (Val &largest : found)
        largest = select(load(i32(), misfit) != 0, rootFor(largest), usualRoot);
      return state;
    };
    Vals state = zeros;
    state.append(2 * strands, constant(f32(), usualRoot));
    state = forRange(0, 2, 1, state, [&](Val again, const Vals &last) {
      Val isNeeded = valueIf(again > 0, [&] { return load(i32(), misfit); }, 1);
      return forRange(0, isNeeded, 1, last, attempt);
    });
    takeRoots(state);
    state.truncate(count);
    return state;
  }

  Vals accumulate(int width, Vals state, StageProduct multiplyStage) const {
    const PackedMatrix &matrix = shape.matrix(0);
    Vals firstWords = shape.loadsAhead() ? loadWords(0) : Vals();
    // Rows past the job's repeat its last one.
    TokenRing ring(
        shape.ring, memory, rows.launch.read(rows.matmul.input.buffer), matrix,
        width, [&](Val row) {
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
            auto load = std::bind_front(&GemmKernel::loadTile, this);
            Stage stage = stageOf(ring, step, words, load);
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
  std::array<Val, 2> experts;
  std::array<TileAddress, 2> tiles;
  std::array<Vals, 2> shrinks, roots;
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
