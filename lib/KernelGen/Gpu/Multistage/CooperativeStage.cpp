#include "CooperativeStage.h"

using namespace mlir;

namespace moe::gen {

static constexpr int halfBytes = 2;
static constexpr int pieceDepth = quarters * RingShape::pieceBytes / halfBytes;

static Val loadMatrix(kern::MatrixUse use, Val address, int pitch) {
  return kern::MatrixLoadOp::create(builder(),
                                    builder().getType<kern::MatrixType>(use),
                                    address.value(), pitch)
      .getResult();
}

CooperativeStage::CooperativeStage(const Target &target, const MatrixAtom &atom,
                                   Val exchange, int tokens)
    : shape(target.cooperative), atom(atom), subgroup{target.warpSize},
      rows(exchange + subgroup.id() * (subgroup.size * pitch)),
      down(subgroup.size / shape.rows), across(tokens / shape.columns) {}

Val CooperativeStage::ownRow(int side, int strand) const {
  Val first = subgroup.lane() / quarters * quarters;
  return rows + (first + (side * atom.strands() + strand)) * pitch;
}

Vals CooperativeStage::start() const {
  return Vals(size_t{1} * down * across,
              kern::MatrixZeroOp::create(builder()).getResult());
}

void CooperativeStage::publish(Stage &stage, int piece) const {
  std::array<Vals, 2> pairs;
  for (int side : {0, 1})
    for (int i = 0; i < RingShape::stepsPerPiece; ++i)
      pairs[side].append(
          stage.tiles[side].decode(piece * RingShape::stepsPerPiece + i));
  warpBarrier();
  for (int side : {0, 1})
    for (int strand = 0; strand < atom.strands(); ++strand) {
      Vals words;
      for (size_t i = strand; i < pairs[side].size(); i += atom.strands())
        words.push_back(pairs[side][i]);
      storeAligned(makeVector(words),
                   ownRow(side, strand) +
                       atom.depth.get() * RingShape::pieceBytes);
    }
  warpBarrier();
}

Vals CooperativeStage::addTerms(const Stage &stage, int piece, Val term,
                                Vals sums) const {
  Vals weights;
  for (int i = 0; i < down; ++i)
    weights.push_back(
        loadMatrix(kern::MatrixUse::Left,
                   rows + i * shape.rows * pitch + term * halfBytes, pitch));
  for (int run = 0; run < across; ++run) {
    Val first = stage.ring.locate(stage.step, run * shape.columns, 0, 0, piece);
    Val tokens = loadMatrix(kern::MatrixUse::Right, first + term * halfBytes,
                            stage.ring.getShape().pitch());
    for (auto [weight, sum] :
         llvm::zip(weights, MutableArrayRef(sums).slice(run * down)))
      sum = kern::MatrixMultiplyOp::create(builder(), weight.value(),
                                           tokens.value(), sum.value())
                .getResult();
  }
  return sums;
}

void CooperativeStage::multiply(Stage &stage, MutableArrayRef<Val> sums) const {
  // Where the driver can unroll this, it keeps each matrix's addresses.
  Val end = pieceDepth +
            (stage.ring.getShape().isCramped ? hiddenZero(stage.step) : 0);
  for (int piece = 0; piece < stage.ring.getShape().piecesPerQuarter();
       ++piece) {
    stage.beginPiece(piece);
    publish(stage, piece);
    llvm::copy(forRange(0, end, shape.depth, sums,
                        [&](Val term, const Vals &last) {
                          return addTerms(stage, piece, term, last);
                        }),
               sums.begin());
  }
}

TileSums CooperativeStage::collect(ArrayRef<Val> sums) const {
  TileSums own;
  for (int run = 0; run < across; ++run) {
    warpBarrier();
    for (int i = 0; i < down; ++i)
      kern::MatrixStoreOp::create(builder(), sums[run * down + i].value(),
                                  (rows + i * shape.rows * pitch).value(),
                                  pitch);
    warpBarrier();
    for (int first = 0; first < shape.columns; first += atom.columns)
      for (int side : {0, 1})
        for (int strand = 0; strand < atom.strands(); ++strand)
          own[side].push_back(loadAt(f32(), ownRow(side, strand),
                                     first + atom.sumColumn.get()));
  }
  return own;
}

} // namespace moe::gen
