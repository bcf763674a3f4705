// A block is all that follows from its inputs and the weights alone. It ends
// where anything else comes in, which is the residual.

#include "Signature.h"
#include "mlir/IR/IRMapping.h"
#include "moe/Dialect/Moe/MoeOps.h"
#include "moe/Import/GgmlGraph.h"

#include <map>

using namespace mlir;

namespace moe {

namespace {
/// The ops of a block that its weights' names identify.
struct Landmarks {
  Operation *router = nullptr;
  Operation *idTable = nullptr;
  SmallVector<Operation *> expertProducts;
};
} // namespace

static std::map<int64_t, Landmarks> findBlocks(func::FuncOp graph) {
  std::map<int64_t, Landmarks> blocks;
  for (WeightOp weight : graph.getOps<WeightOp>()) {
    StringRef name = weight.getName();
    int64_t layer = 0;
    if (!name.consume_front("blk.") || name.consumeInteger(10, layer))
      continue;
    for (Operation *user : weight->getUsers()) {
      if (name == ".ffn_gate_inp.weight")
        blocks[layer].router = user;
      else if (name == ".ffn_gate_tid2eid.weight")
        blocks[layer].idTable = user;
      else if (name.starts_with(".ffn_") && name.ends_with("_exps.weight") &&
               getShape(weight).size() == 3)
        blocks[layer].expertProducts.push_back(user);
    }
  }
  std::erase_if(
      blocks, [](auto &entry) { return entry.second.expertProducts.empty(); });
  return blocks;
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

/// Copies every op that the mapped values and the weights suffice for. Returns
/// the last copy that has `x`'s type and depends on the experts.
static Value copyBlock(func::FuncOp graph, const Landmarks &landmarks, Value x,
                       func::FuncOp function) {
  auto builder = OpBuilder::atBlockEnd(&function.front());
  IRMapping copies;
  copies.map(x, addArgument(function, "x", x.getType()));
  DenseSet<Value> afterExperts;
  Value y;
  for (Operation &op : graph.front().without_terminator()) {
    if (selectsOutputs(op) && op.getOperand(0) != x &&
        copies.contains(op.getOperand(0))) {
      copies.map(op.getResult(0), copies.lookup(op.getOperand(0)));
      continue;
    }
    bool takesPort = &op == landmarks.router || &op == landmarks.idTable;
    Value port;
    if (takesPort && !copies.contains(op.getOperand(1))) {
      port = op.getOperand(1);
      copies.map(
          port, addArgument(function,
                            &op == landmarks.router ? "router_input" : "tokens",
                            port.getType()));
    }
    bool addsResidual =
        isa<AddOp>(op) && llvm::is_contained(op.getOperands(), x);
    if (isa<OpaqueOp>(op) || addsResidual || op.getResult(0) == x ||
        !llvm::all_of(op.getOperands(),
                      [&](Value v) { return copies.contains(v); }))
      continue;
    Value copy = builder.clone(op, copies)->getResult(0);
    // Only this op may read the port: it can be the residual too.
    copies.erase(port);

    if (llvm::is_contained(landmarks.expertProducts, &op) ||
        llvm::any_of(op.getOperands(),
                     [&](Value v) { return afterExperts.contains(v); })) {
      afterExperts.insert(op.getResult(0));
      y = copy.getType() == x.getType() ? copy : y;
    }
  }
  Value ids =
      copies.lookupOrNull(landmarks.expertProducts.front()->getOperand(2));
  if (!y || !ids)
    return {};
  setResults(function, {"y", "ids"}, {y, ids});
  return y;
}

static void eraseUnused(func::FuncOp function) {
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(function.front())))
    if (op.getNumResults() && op.use_empty())
      op.erase();
}

Status cutOutBlocks(ModuleOp module) {
  func::FuncOp graph = *module.getOps<func::FuncOp>().begin();
  std::map<int64_t, Landmarks> blocks = findBlocks(graph);
  if (blocks.empty())
    return makeError("the graph has no expert block");
  for (auto &[layer, landmarks] : blocks) {
    func::FuncOp function = addLayerFunction(module, layer);
    bool isKnown =
        isa_and_present<MulMatOp>(landmarks.router) &&
        llvm::all_of(landmarks.expertProducts, llvm::IsaPred<MulMatIdOp>);
    if (!isKnown ||
        !copyBlock(
            graph, landmarks,
            findHiddenState(landmarks.expertProducts.front()->getOperand(1),
                            landmarks.router->getOperand(1)),
            function))
      return makeError(
          "the block of layer ", layer, " has a weight type, an op or an ",
          "input that is not supported; the whole graph shows which");
    eraseUnused(function);
  }
  graph.erase();
  return {};
}

} // namespace moe
