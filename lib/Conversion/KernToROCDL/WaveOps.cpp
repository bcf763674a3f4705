// What the lanes of a wave do together, in waves of 32 and of 64.

#include "Lowerings.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace moe {
namespace {

using gen::builder;
using gen::i32;
using gen::Val;

/// DPP moves values within rows of this many lanes, at the cost of one ALU op.
constexpr int rowLanes = 16;

/// DPP's controls. In each a lane reads the lane at its index xor a distance.
constexpr uint32_t mirrorRow = 0x140;
constexpr uint32_t mirrorHalfRow = 0x141;
constexpr uint32_t xorInRowOfRdna = 0x160;

uint32_t xorInQuad(uint32_t distance) { return 0b11100100 ^ (distance * 0x55); }

Val moveInRow(Val value, uint32_t control) {
  constexpr uint32_t all = 0xf;
  return ROCDL::DPPUpdateOp::create(builder(), i32(), Val(0).value(),
                                    value.value(), control, /*rowMask=*/all,
                                    /*bankMask=*/all, /*boundCtrl=*/true)
      .getRes();
}

Val swapRowsOfRdna(Val value) {
  Value bits = value.value();
  Value lowLanes = Val(0x76543210U).value();
  Value highLanes = Val(0xfedcba98U).value();
  return ROCDL::PermlaneX16Op::create(builder(), i32(), bits, bits, lowLanes,
                                      highLanes, /*fi=*/false,
                                      /*boundControl=*/true)
      .getRes();
}

/// The value of lane `laneId() ^ distance`, or null if only LDS can fetch it.
Val exchange(Val value, uint32_t distance, int waveSize) {
  if (distance < 4)
    return moveInRow(value, xorInQuad(distance));
  if (distance == rowLanes / 2 - 1)
    return moveInRow(value, mirrorHalfRow);
  if (distance == rowLanes - 1)
    return moveInRow(value, mirrorRow);
  bool isRdna = waveSize == 32;
  if (isRdna && distance < rowLanes)
    return moveInRow(value, xorInRowOfRdna + distance);
  return isRdna && distance == rowLanes ? swapRowsOfRdna(value) : Val();
}

/// The constant in `laneId() ^ constant`. The thread's id is lowered already.
std::optional<uint32_t> xorDistance(Value lane, int waveSize) {
  auto flip = lane.getDefiningOp<arith::XOrIOp>();
  APInt distance;
  if (!flip || !matchPattern(flip.getRhs(), m_ConstantInt(&distance)))
    return std::nullopt;
  auto own = flip.getLhs().getDefiningOp<arith::RemUIOp>();
  APInt lanes;
  if (!own || !own.getLhs().getDefiningOp<ROCDL::ThreadIdXOp>() ||
      !matchPattern(own.getRhs(), m_ConstantInt(&lanes)) || lanes != waveSize)
    return std::nullopt;
  return distance.getZExtValue();
}

Val readLane(Val value, Val lane) {
  return ROCDL::ReadlaneOp::create(builder(), i32(), value.value(),
                                   lane.value())
      .getRes();
}

Val shuffle(Val bits, Value lane, int waveSize) {
  if (matchPattern(lane, m_Constant()))
    return readLane(bits, lane);
  if (std::optional<uint32_t> distance = xorDistance(lane, waveSize))
    if (Val exchanged = exchange(bits, *distance, waveSize))
      return exchanged;
  Value address = (Val(lane) * 4).value();
  return ROCDL::DsBpermuteOp::create(builder(), i32(), address, bits.value())
      .getRes();
}

Values lowerShuffle(kern::ShuffleOp op, int waveSize) {
  Val bits =
      shuffle(gen::bitcast(op.getValue(), i32()), op.getLane(), waveSize);
  return {gen::bitcast(bits, op.getType()).value()};
}

Values lowerMax(kern::WarpMaxOp op, int waveSize) {
  Val inRow = op.getValue();
  for (uint32_t distance : {1, 2, 7, 15})
    inRow = gen::max(inRow, exchange(inRow, distance, waveSize));
  Val largest = readLane(inRow, 0);
  for (int lane = rowLanes; lane < waveSize; lane += rowLanes)
    largest = gen::max(largest, readLane(inRow, lane));
  return {largest.value()};
}

/// One vote for each bit. LLVM drops those of bits that it knows to be zero.
Values lowerMatch(kern::MatchingLanesOp op) {
  Type mask = op.getType();
  Val peers = gen::constant(mask, -1);
  for (int bit = 0; bit < 32; ++bit) {
    Val isSet = (Val(op.getValue()) & (1U << bit)) != 0;
    Val votes =
        ROCDL::BallotOp::create(builder(), mask, isSet.value()).getRes();
    peers = peers & gen::select(isSet, votes, votes ^ -1);
  }
  return {peers.value()};
}

/// A fence for global memory too would wait for every load that is under way.
void fenceSharedMemory(LLVM::AtomicOrdering ordering, StringRef scope) {
  LLVM::FenceOp::create(builder(), ordering, scope)
      ->setAttr(LLVM::LLVMDialect::getMmraAttrName(),
                builder().getAttr<LLVM::MMRATagAttr>("amdgpu-synchronize-as",
                                                     "local"));
}

Values lowerBarrier(kern::BarrierOp op) {
  auto fence = [&](LLVM::AtomicOrdering ordering) {
    if (op.getGlobal())
      LLVM::FenceOp::create(builder(), ordering, "workgroup");
    else
      fenceSharedMemory(ordering, "workgroup");
  };
  fence(LLVM::AtomicOrdering::release);
  ROCDL::SBarrierOp::create(builder());
  fence(LLVM::AtomicOrdering::acquire);
  return {};
}

/// A wave runs in step, so this costs nothing: it only restrains LLVM.
Values lowerWaveBarrier(kern::WarpBarrierOp) {
  fenceSharedMemory(LLVM::AtomicOrdering::release, "wavefront");
  LLVM::CallIntrinsicOp::create(
      builder(), builder().getStringAttr("llvm.amdgcn.wave.barrier"),
      ValueRange());
  fenceSharedMemory(LLVM::AtomicOrdering::acquire, "wavefront");
  return {};
}

} // namespace

std::optional<Values> lowerWaveOp(Operation *op, int waveSize) {
  return TypeSwitch<Operation *, std::optional<Values>>(op)
      .Case([&](kern::ShuffleOp each) { return lowerShuffle(each, waveSize); })
      .Case([&](kern::WarpMaxOp max) { return lowerMax(max, waveSize); })
      .Case<kern::MatchingLanesOp>(lowerMatch)
      .Case<kern::BarrierOp>(lowerBarrier)
      .Case<kern::WarpBarrierOp>(lowerWaveBarrier)
      .Default(std::nullopt);
}

} // namespace moe
