// A block is all that follows from its inputs and the weights alone. It ends
// where anything else comes in, which is the residual.

#include "Signature.h"
#include "mlir/IR/IRMapping.h"
#include "moe/Dialect/Moe/MoeOps.h"
#include "moe/Import/GgmlGraph.h"
#include "moe/Model/Architecture.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringSet.h"

#include <map>

using namespace mlir;

namespace moe {

namespace {
/// The ops by which a block is found.
struct Landmarks {
  Operation *router = nullptr;
  Operation *idTable = nullptr;
  SmallVector<Operation *> expertProducts;
};
} // namespace

/// The nearest dense product that `scores` comes from, or null.
static Operation *findRouter(Value scores) {
  llvm::SmallSetVector<Value, 16> reached;
  reached.insert(scores);
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation *op = reached[next].getDefiningOp();
    if (isa_and_present<MulMatOp>(op))
      return op;
    if (op && !isa<OpaqueOp, MulMatIdOp>(op))
      reached.insert_range(op->getOperands());
  }
  return nullptr;
}

static void findRouting(Value ids, Landmarks &block) {
  auto lookUp = ids.getDefiningOp<GetRowsOp>();
  if (!lookUp || !lookUp.getSource().getDefiningOp<WeightOp>()) {
    block.router = findRouter(ids);
    return;
  }
  // The router then only weighs the experts that the table names.
  block.idTable = lookUp;
  for (Operation *user : ids.getUsers())
    if (auto weights = dyn_cast<GetRowsOp>(user); weights && !block.router)
      block.router = findRouter(weights.getSource());
}

static WeightOp getFirstWeight(const Landmarks &block) {
  return block.expertProducts.front()->getOperand(0).getDefiningOp<WeightOp>();
}

/// A block has two or more products by the same ids. One that runs again with
/// the same weights counts once.
static std::map<int64_t, Landmarks> findBlocks(func::FuncOp graph) {
  llvm::MapVector<Value, Landmarks> byIds;
  for (MulMatIdOp product : graph.getOps<MulMatIdOp>())
    if (product->getOperand(0).getDefiningOp<WeightOp>())
      byIds[product.getIds()].expertProducts.push_back(product);

  std::map<int64_t, Landmarks> byName, byPosition;
  llvm::StringSet<> weights;
  bool areNamed = true;
  for (auto &[ids, block] : byIds) {
    StringRef name = getFirstWeight(block).getName();
    if (block.expertProducts.size() < 2 || !weights.insert(name).second)
      continue;
    findRouting(ids, block);
    byPosition.emplace(byPosition.size(), block);
    // Further experts of a layer join the block of its first.
    if (uint16_t layer = 0;
        name.consume_front("blk.") && !name.consumeInteger(10, layer))
      byName.emplace(layer, block);
    else
      areNamed = false;
  }
  return areNamed ? byName : byPosition;
}

/// Goes back from the experts' input, through the steps that belong to the
/// block.
static Value findHiddenState(Value input, Value routerInput) {
  while (input != routerInput) {
    Operation *op = input.getDefiningOp();
    bool weighs = isa_and_present<MulOp>(op) &&
                  op->getOperand(0).getDefiningOp<RepeatOp>();
    bool unsqueezes =
        isa_and_present<ReshapeOp, RepeatOp>(op) && getShape(input).size() == 3;
    if (weighs || unsqueezes)
      input = op->getOperand(0);
    else if (auto projection = dyn_cast_if_present<MulMatOp>(op))
      input = projection.getInput();
    else
      break;
  }
  return input;
}

/// The last layer keeps only the tokens whose output is wanted. Here all are.
static bool selectsOutputs(Operation &op) {
  auto rows = dyn_cast<GetRowsOp>(op);
  return rows && isa<BlockArgument>(rows.getIds()) &&
         rows.getSource().getType() == rows.getType();
}

/// Some models take the residual from `x` itself, and may scale it.
static bool addsResidual(Operation &op, Value x) {
  return isa<AddOp>(op) && llvm::any_of(op.getOperands(), [&](Value addend) {
           auto scale = addend.getDefiningOp<ScaleOp>();
           return (scale ? scale.getInput() : addend) == x;
         });
}

/// Steps back over a cast, scale or norm that only prepares the residual sum.
static Value skipResidualSteps(Value y, float ownScale) {
  if (auto cast = y.getDefiningOp<CpyOp>())
    y = cast.getSource();
  auto scale = y.getDefiningOp<ScaleOp>();
  if (scale && scale.getScale().convertToFloat() != ownScale)
    y = scale.getInput();
  if (auto gain = y.getDefiningOp<MulOp>())
    if (auto norm = gain.getLhs().getDefiningOp<RmsNormOp>())
      y = norm.getInput();
  return y;
}

/// Copies every op that `x` and the weights suffice for. Returns the last copy
/// that has `x`'s type and depends on the experts, or null.
static Value copyOps(func::FuncOp graph, const Landmarks &landmarks, Value x,
                     func::FuncOp function, IRMapping &copies) {
  auto builder = OpBuilder::atBlockEnd(&function.front());
  auto isCopied = [&](Value value) { return copies.contains(value); };
  DenseSet<Value> afterExperts;
  auto isAfterExperts = [&](Value value) {
    return afterExperts.contains(value);
  };
  Value y;

  copies.map(x, addArgument(function, "x", x.getType()));
  for (Operation &op : graph.front().without_terminator()) {
    Value result = op.getResult(0);
    if (isa<OpaqueOp>(op) || addsResidual(op, x) || result == x)
      continue;

    bool isRouter = &op == landmarks.router;
    if ((isRouter || &op == landmarks.idTable) && !isCopied(op.getOperand(1))) {
      // The port is for this op alone: it may be the residual too.
      builder.clone(op, copies)
          ->setOperand(1, addArgument(function,
                                      isRouter ? "router_input" : "tokens",
                                      op.getOperand(1).getType()));
    } else if (selectsOutputs(op) && isCopied(op.getOperand(0))) {
      copies.map(result, copies.lookup(op.getOperand(0)));
    } else if (llvm::all_of(op.getOperands(), isCopied)) {
      builder.clone(op, copies);
    } else {
      continue;
    }

    if (llvm::is_contained(landmarks.expertProducts, &op) ||
        llvm::any_of(op.getOperands(), isAfterExperts)) {
      afterExperts.insert(result);
      if (result.getType() == x.getType())
        y = copies.lookup(result);
    }
  }
  return y;
}

static LogicalResult copyBlock(func::FuncOp graph, const Landmarks &landmarks,
                               float ownScale, func::FuncOp function) {
  if (!landmarks.router)
    return failure();
  auto first = cast<MulMatIdOp>(landmarks.expertProducts.front());
  Value x = findHiddenState(first.getInput(), landmarks.router->getOperand(1));
  IRMapping copies;
  Value y = copyOps(graph, landmarks, x, function, copies);
  if (!y || !llvm::all_of(landmarks.expertProducts, [&](Operation *product) {
        return copies.contains(product->getResult(0));
      }))
    return failure();
  setResults(function, {"y", "ids"},
             {skipResidualSteps(y, ownScale), copies.lookup(first.getIds())});

  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(function.front())))
    if (op.getNumResults() && op.use_empty())
      op.erase();
  return success();
}

Status cutOutBlocks(ModuleOp module) {
  auto name = module->getAttrOfType<StringAttr>(kArchitectureAttr);
  const Architecture *architecture =
      name ? findArchitecture(name.getValue()) : nullptr;
  float ownScale = architecture ? architecture->sharedSumScale : 1;

  func::FuncOp graph = *module.getOps<func::FuncOp>().begin();
  std::map<int64_t, Landmarks> blocks = findBlocks(graph);
  if (blocks.empty())
    return makeError("the graph has no expert block");
  for (auto &[layer, landmarks] : blocks)
    if (failed(copyBlock(graph, landmarks, ownScale,
                         addLayerFunction(module, layer))))
      return makeError("the block of layer ", layer, " has an op or an input ",
                       "that is not supported; without --blocks, the IR shows "
                       "it as moe.opaque or as an argument");
  graph.erase();
  return {};
}

} // namespace moe
