// The grid, what threads do together, and their special instructions.

#include "Shader.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace moe::gen;

namespace moe::vulkan {
namespace {

using spirv::Scope;

bool fillsSubgroup(const Target &target) {
  return target.matrix == Target::Matrix::Cooperative;
}

/// A warp is an aligned part of its subgroup.
Val shuffle(const Shader &shader, Val value, Val lane) {
  int size = shader.target.warpSize;
  Val first = shader.subgroupLane & -size;
  return spirv::GroupNonUniformShuffleOp::create(
             builder(), Scope::Subgroup, value.value(),
             (first | (lane & (size - 1))).value())
      .getResult();
}

Val warpMax(const Shader &shader, Val value) {
  if (fillsSubgroup(shader.target))
    return spirv::GroupNonUniformSMaxOp::create(
               builder(), i32(), Scope::Subgroup, spirv::GroupOperation::Reduce,
               value.value(), Value())
        .getResult();
  for (int distance = 1; distance < shader.target.warpSize; distance *= 2)
    value = max(value, shuffle(shader, value, shader.subgroupLane ^ distance));
  return value;
}

Val matchingLanes(const Shader &shader, Val value) {
  Val peers = 0;
  for (int lane = 0; lane < shader.target.warpSize; ++lane) {
    Val isPeer = shuffle(shader, value, lane) == value;
    peers = peers | select(isPeer, 1U << lane, 0);
  }
  return peers;
}

Lanes barrier(Scope scope, bool isGlobal) {
  using enum spirv::MemorySemantics;
  spirv::MemorySemantics semantics =
      AcquireRelease | WorkgroupMemory | MakeAvailable | MakeVisible;
  spirv::ControlBarrierOp::create(builder(), scope, scope,
                                  isGlobal ? semantics | UniformMemory
                                           : semantics);
  return {};
}

/// Most of it folds away for a constant selector.
Val permuteBytes(Val low, Val high, Val selector) {
  Val bytes = 0;
  for (int i = 0; i < 4; ++i) {
    Val choice = selector >> 4 * i;
    Val word = select((choice & 4) != 0, high, low);
    Val byte = (word >> (choice & 3) * 8) & 255;
    Val sign = (byte >> 7) * 255;
    bytes = bytes | select((choice & 8) != 0, sign, byte) << 8 * i;
  }
  return bytes;
}

Val dot(Val a, Val b) {
  return spirv::SDotOp::create(
             builder(), i32(), a.value(), b.value(),
             builder().getAttr<spirv::PackedVectorFormatAttr>(
                 spirv::PackedVectorFormat::PackedVectorFormat4x8Bit))
      .getResult();
}

} // namespace

std::optional<Lanes> lowerThreadOp(Operation *any, Operands operands,
                                   const Shader &shader) {
  auto operand = [&](size_t index) { return operands[index].front().value; };
  return TypeSwitch<Operation *, std::optional<Lanes>>(any)
      .Case([&](kern::BlockIdOp) { return lanesOf(shader.blockId); })
      .Case([&](kern::BlockCountOp) { return lanesOf(shader.blockCount); })
      .Case([&](kern::ThreadIdOp) { return lanesOf(shader.threadId); })
      // Launches never overlap, and drivers take no hints.
      .Case<kern::AwaitPredecessorOp, kern::KeepOrderOp>(
          [](auto) { return Lanes(); })
      .Case([&](kern::PinOp) { return operands[0]; })
      .Case([](kern::BarrierOp op) {
        return barrier(Scope::Workgroup, op.getGlobal());
      })
      .Case([](kern::WarpBarrierOp) { return barrier(Scope::Subgroup, false); })
      .Case([&](kern::ShuffleOp) {
        return lanesOf(shuffle(shader, operand(0), operand(1)));
      })
      .Case(
          [&](kern::WarpMaxOp) { return lanesOf(warpMax(shader, operand(0))); })
      .Case([&](kern::MatchingLanesOp) {
        return lanesOf(matchingLanes(shader, operand(0)));
      })
      .Case([&](kern::PermuteBytesOp) {
        return lanesOf(permuteBytes(operand(0), operand(1), operand(2)));
      })
      // Upstream has no pattern for it.
      .Case([&](math::CtPopOp) {
        return llvm::map_to_vector<2>(operands[0], [](Lane lane) -> Lane {
          return {spirv::BitCountOp::create(builder(), lane.value.value())
                      .getResult()};
        });
      })
      .Case([&](kern::IntegerMmaOp) {
        return lanesOf(dot(operand(0), operand(1)) + operand(2));
      })
      .Case([&](kern::MatrixZeroOp op) {
        return Lanes{{spirv::CompositeConstructOp::create(
                          builder(), shader.lowerType(op.getType()),
                          constant(f32(), 0).value())
                          .getResult()}};
      })
      .Case([&](kern::MatrixMultiplyOp) {
        return Lanes{{spirv::KHRCooperativeMatrixMulAddOp::create(
                          builder(), operand(0).value(), operand(1).value(),
                          operand(2).value())
                          .getResult()}};
      })
      .Default(std::nullopt);
}

} // namespace moe::vulkan
