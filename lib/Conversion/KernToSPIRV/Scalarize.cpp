// Copies a kernel's body lane by lane.

#include "Shader.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace moe::gen;

namespace moe::vulkan {
namespace {

size_t countLanes(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.getNumElements() : 1;
}

Lane constantLane(TypedAttr scalar) {
  if (isHalf(scalar.getType()))
    return {constant(
        i32(),
        cast<FloatAttr>(scalar).getValue().bitcastToAPInt().getSExtValue())};
  return {arith::ConstantOp::create(builder(), scalar).getResult()};
}

std::optional<Lanes> lowerLaneOp(Operation *any, Operands operands) {
  using Lowered = std::optional<Lanes>;
  auto from = [&] { return getElementTypeOrSelf(any->getOperand(0)); };
  auto to = [&] { return getElementTypeOrSelf(any->getResult(0)); };
  auto all = [&] {
    Lanes lanes;
    for (const Lanes &operand : operands)
      lanes.append(operand);
    return lanes;
  };
  return TypeSwitch<Operation *, Lowered>(any)
      .Case([](arith::ConstantOp op) {
        auto dense = dyn_cast<DenseElementsAttr>(op.getValue());
        return dense ? llvm::map_to_vector<2>(dense.getValues<TypedAttr>(),
                                              constantLane)
                     : Lanes{constantLane(op.getValue())};
      })
      .Case([&](vector::FromElementsOp) { return all(); })
      .Case([&](vector::BroadcastOp op) {
        return Lanes(countLanes(op.getType()), operands[0].front());
      })
      .Case([&](vector::ExtractOp op) -> Lowered {
        if (op.hasDynamicPosition())
          return std::nullopt;
        return Lanes{operands[0][op.getStaticPosition().front()]};
      })
      .Case([&](vector::ShuffleOp op) {
        Lanes sources = all();
        return llvm::map_to_vector<2>(op.getMask(), [&](int64_t lane) {
          return sources[std::max<int64_t>(lane, 0)];
        });
      })
      .Case<kern::BitcastOp, arith::BitcastOp>(
          [&](auto) { return regroup(operands[0], from(), to()); })
      .Case([&](arith::ExtFOp) { return widen(operands[0], from()); })
      .Case([&](arith::TruncFOp) { return narrow(operands[0], to()); })
      .Default(std::nullopt);
}

class Scalarizer {
public:
  explicit Scalarizer(const Shader &shader) : shader(shader) {}

  LogicalResult copyKernel(func::FuncOp kernel) {
    bind(kernel.getArguments(), valuesOf(shader.arguments));
    return copyOps(kernel.front().without_terminator());
  }

private:
  SmallVector<Type> lowerTypes(TypeRange types) const {
    SmallVector<Type> scalars;
    for (Type type : types)
      scalars.append(countLanes(type),
                     shader.lowerType(getElementTypeOrSelf(type)));
    return scalars;
  }

  void bind(ValueRange originals, ValueRange scalars) {
    for (Value original : originals) {
      size_t count = countLanes(original.getType());
      known[original] = lanesOf(valsOf(scalars.take_front(count)));
      scalars = scalars.drop_front(count);
    }
  }

  LogicalResult copyOps(llvm::iterator_range<Block::iterator> ops) {
    return success(
        llvm::all_of(ops, [&](Operation &op) { return succeeded(copy(&op)); }));
  }

  LogicalResult copy(Operation *op) {
    builder().setLoc(op->getLoc());
    auto operands = llvm::map_to_vector(
        op->getOperands(), [&](Value operand) { return known.at(operand); });
    if (isa<scf::WhileOp, scf::IfOp, scf::YieldOp, scf::ConditionOp>(op))
      return copyControlFlow(op, operands);
    std::optional<Lanes> result = lowerLaneOp(op, operands);
    if (!result)
      result = lowerThreadOp(op, operands, shader);
    if (!result)
      result = lowerMemoryOp(op, operands, shader);
    if (!result)
      result = copyForPair(op, operands);
    if (!result)
      result = copyForEachLane(op, operands);
    if (!result)
      return op->emitOpError()
             << "does not exist in this form on " << shader.target.name;
    if (op->getNumResults())
      known[op->getResult(0)] = std::move(*result);
    return success();
  }

  static Operation *createLike(Operation *op, ValueRange operands,
                               TypeRange results) {
    OperationState state(op->getLoc(), op->getName(), operands, results);
    state.propertiesAttr = op->getPropertiesAsAttribute();
    for (unsigned i = 0; i < op->getNumRegions(); ++i)
      state.addRegion();
    return builder().create(state);
  }

  /// A device with cooperative matrices has arithmetic in f16.
  std::optional<Lanes> copyForPair(Operation *op, Operands operands) const {
    if (shader.target.matrix != Target::Matrix::Cooperative ||
        !isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, math::FmaOp>(op) ||
        op->getResult(0).getType() != vectorOf(2, f16()))
      return std::nullopt;
    auto pairs = llvm::map_to_vector(operands, [](const Lanes &lanes) {
      return asPair(lanes[0], lanes[1]).value();
    });
    return splitPair(createLike(op, pairs, op->getResultTypes())->getResult(0));
  }

  std::optional<Lanes> copyForEachLane(Operation *op, Operands operands) const {
    auto holdsHalves = [](Type type) {
      return isHalf(getElementTypeOrSelf(type));
    };
    bool computesWithHalves =
        !isa<arith::SelectOp>(op) &&
        (llvm::any_of(op->getOperandTypes(), holdsHalves) ||
         llvm::any_of(op->getResultTypes(), holdsHalves));
    if (computesWithHalves ||
        !(op->hasTrait<OpTrait::Elementwise>() || isa<spirv::GLExp2Op>(op)))
      return std::nullopt;
    Lanes lanes;
    for (auto [lane, type] :
         llvm::enumerate(lowerTypes(op->getResultTypes()))) {
      SmallVector<Value> own;
      for (const Lanes &operand : operands)
        own.push_back(operand[lane % operand.size()].settled().value());
      lanes.push_back({createLike(op, own, type)->getResult(0)});
    }
    return lanes;
  }

  LogicalResult copyControlFlow(Operation *op, Operands operands) {
    SmallVector<Value> scalars;
    for (const Lanes &operand : operands)
      for (Lane lane : operand)
        scalars.push_back(lane.settled().value());
    Operation *copy = createLike(op, scalars, lowerTypes(op->getResultTypes()));
    bind(op->getResults(), copy->getResults());
    OpBuilder::InsertionGuard guard(builder());
    for (auto [from, to] : llvm::zip(op->getRegions(), copy->getRegions()))
      for (Block &block : from) {
        SmallVector<Type> types = lowerTypes(block.getArgumentTypes());
        SmallVector<Location> locations(types.size(), op->getLoc());
        bind(block.getArguments(),
             builder().createBlock(&to, {}, types, locations)->getArguments());
        if (failed(copyOps(block)))
          return failure();
      }
    return success();
  }

  const Shader &shader;
  DenseMap<Value, Lanes> known;
};

} // namespace

LogicalResult scalarize(func::FuncOp kernel, const Shader &shader) {
  return Scalarizer(shader).copyKernel(kernel);
}

} // namespace moe::vulkan
