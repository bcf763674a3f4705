#include "moe/Dialect/Kern/Kernel.h"

#include "mlir/IR/Builders.h"

using namespace mlir;

namespace moe::kern {

static constexpr StringLiteral threadsName = "kern.threads";
static constexpr StringLiteral persistentName = "kern.persistent";
static constexpr StringLiteral awaitsName = "kern.awaits_predecessor";

/// Each is left out where it has its default.
static constexpr std::pair<StringLiteral, int LaunchFacts::*> numbers[] = {
    {threadsName, &LaunchFacts::threads},
    {"kern.shared_bytes", &LaunchFacts::sharedBytes},
    {"kern.resident_blocks", &LaunchFacts::residentBlocks},
    {"kern.cluster_blocks", &LaunchFacts::clusterBlocks}};

bool isKernel(func::FuncOp function) { return function->hasAttr(threadsName); }

LaunchFacts getLaunchFacts(Operation *kernel) {
  LaunchFacts facts{.persistent = kernel->hasAttr(persistentName)};
  for (auto [name, member] : numbers)
    if (auto number = kernel->getAttrOfType<IntegerAttr>(name))
      facts.*member = static_cast<int>(number.getValue().getSExtValue());
  return facts;
}

void setLaunchFacts(Operation *kernel, const LaunchFacts &facts) {
  Builder builder(kernel);
  for (auto [name, member] : numbers)
    if (name == threadsName || facts.*member != LaunchFacts().*member)
      kernel->setAttr(name, builder.getI32IntegerAttr(facts.*member));
  if (facts.persistent)
    kernel->setAttr(persistentName, builder.getUnitAttr());
}

SmallVector<Dimension, 4> getTensorMap(func::FuncOp kernel, unsigned operand) {
  SmallVector<Dimension, 4> dimensions;
  auto map =
      kernel.getArgAttrOfType<DenseI64ArrayAttr>(operand, tensorMapAttrName);
  for (int64_t i = 0; map && i + 4 <= map.size(); i += 4)
    dimensions.push_back({map[i], map[i + 1], map[i + 2], map[i + 3]});
  return dimensions;
}

void setTensorMap(func::FuncOp kernel, unsigned operand,
                  ArrayRef<Dimension> dimensions) {
  SmallVector<int64_t> map;
  for (auto [extent, strideBytes, box, extentPerToken] : dimensions)
    map.append({extent, strideBytes, box, extentPerToken});
  kernel.setArgAttr(operand, tensorMapAttrName,
                    DenseI64ArrayAttr::get(kernel.getContext(), map));
}

bool awaitsPredecessor(func::FuncOp kernel) {
  if (kernel.isExternal())
    return kernel->hasAttr(awaitsName);
  return kernel.walk([](AwaitPredecessorOp) { return WalkResult::interrupt(); })
      .wasInterrupted();
}

func::FuncOp takeBody(func::FuncOp kernel) {
  func::FuncOp definition = kernel.cloneWithoutRegions();
  if (awaitsPredecessor(kernel))
    kernel->setAttr(awaitsName, UnitAttr::get(kernel.getContext()));
  definition.getBody().takeBody(kernel.getBody());
  kernel.setPrivate();
  return definition;
}

/// A wait counts for the rest of its own block alone, since a branch may not be
/// taken and a loop may not run. Any use of a pointer that is not understood
/// counts as a write.
static void findEarlyAccesses(Block &block, DenseMap<Value, unsigned> &operands,
                              SmallVector<EarlyAccess> &accesses) {
  for (Operation &op : block) {
    if (isa<AwaitPredecessorOp>(op))
      return;
    for (Value pointer : op.getOperands()) {
      auto known = operands.find(pointer);
      if (known == operands.end())
        continue;
      unsigned operand = known->second;
      if (auto offset = dyn_cast<OffsetOp>(op))
        operands[offset] = operand;
      else
        accesses.push_back(
            {&op, operand,
             isa<LoadOp, PrefetchOp, CopyAsyncOp, CopyBulkOp, CopyBoxOp>(op)});
    }
    for (Region &region : op.getRegions())
      for (Block &inner : region)
        findEarlyAccesses(inner, operands, accesses);
  }
}

SmallVector<EarlyAccess> findEarlyAccesses(func::FuncOp kernel) {
  SmallVector<EarlyAccess> accesses;
  if (!awaitsPredecessor(kernel))
    return accesses;
  DenseMap<Value, unsigned> operands;
  for (BlockArgument argument : kernel.getArguments())
    if (isa<PointerType>(argument.getType()))
      operands[argument] = argument.getArgNumber();
  for (Block &block : kernel)
    findEarlyAccesses(block, operands, accesses);
  return accesses;
}

} // namespace moe::kern
