// Chooses where each epilogue ends: at the last value that leaves no
// intermediate with a user outside.

#include "EpilogueBuilder.h"

#include "llvm/ADT/SetVector.h"

#include <set>

using namespace mlir;

namespace moe {

#define GEN_PASS_DEF_FUSEEPILOGUEPASS
#include "moe/Dialect/Moe/Transforms/Passes.h.inc"

/// Bounds a kernel's size, and the work done for each op here.
constexpr size_t kMaxEpilogueOps = 48;

namespace {

class EpilogueFuser {
public:
  explicit EpilogueFuser(func::FuncOp function) : analysis(function) {
    for (Operation &op : function.getOps()) {
      positions[&op] = order.size();
      order.push_back(&op);
    }
  }

  void run();

private:
  SmallVector<Operation *> collectOps(Operation *root);

  EpilogueAnalysis analysis;
  SmallVector<Operation *> order;
  // The block's own order would be computed anew as ops are inserted.
  DenseMap<Operation *, size_t> positions;
};

} // namespace

/// Whether `op` works on one number for each token, as a shared expert's gate
/// does. An epilogue can do that on the way.
static bool isTokenArithmetic(Operation *op) {
  RankedTensorType type = getTensorType(op->getResult(0));
  return isElementwise(op) && hasTokens(type) && getStaticElements(type) == 1 &&
         llvm::all_of(op->getOperandTypes(),
                      [&](Type operand) { return operand == type; });
}

/// The ops of the epilogue that ends at `root`, in order, or none.
SmallVector<Operation *> EpilogueFuser::collectOps(Operation *root) {
  llvm::SetVector<Operation *> ops;
  DenseSet<Operation *> needed{root};
  // Each op is decided after all its users.
  std::set<size_t, std::greater<>> pending{positions.at(root)};
  while (!pending.empty()) {
    Operation *op = order[pending.extract(pending.begin()).value()];
    bool isNeeded = needed.contains(op);
    // An op that broadcasts a product's column reads it from memory.
    auto isInside = [&](OpOperand &use) {
      return ops.contains(use.getOwner()) &&
             (!isNeeded ||
              (analysis.lookupOperand(use) && needed.contains(use.getOwner())));
    };
    bool isPrivate = op == root || llvm::all_of(op->getUses(), isInside);
    if (!isPrivate || ops.size() == kMaxEpilogueOps) {
      if (!isNeeded)
        continue;
      markUnfused(root, isPrivate ? "the epilogue would be too long"
                                  : "a value between the matmul and this op "
                                    "has a user outside the epilogue");
      return {};
    }
    ops.insert(op);
    if (isa<GroupedMatmulOp>(op))
      continue;

    for (OpOperand &operand : op->getOpOperands()) {
      auto found = positions.find(operand.get().getDefiningOp());
      if (found == positions.end())
        continue;
      if (isNeeded && analysis.lookupOperand(operand))
        needed.insert(found->first);
      else if (!isElementwise(op) || !isTokenArithmetic(found->first))
        continue;
      pending.insert(found->second);
    }
  }
  return llvm::to_vector(llvm::reverse(ops));
}

void EpilogueFuser::run() {
  DenseSet<Operation *> folded;
  for (Operation *root : llvm::reverse(order)) {
    if (root->getNumResults() != 1 || folded.contains(root))
      continue;
    const Foldable *foldable = analysis.lookup(root->getResult(0));
    if (!foldable)
      continue;
    SortOp sort = foldable->getMatmul().getSort();
    if (sort && !foldable->keepsZero &&
        !areIdsValid(sort.getIds(), static_cast<int64_t>(sort.getExperts()))) {
      markUnfused(root,
                  "an id may be invalid, and this op would not keep its row "
                  "zero");
      continue;
    }
    SmallVector<Operation *> ops = collectOps(root);
    if (ops.empty())
      continue;
    folded.insert_range(ops);
    if (Value fused = buildEpilogue(ops, analysis))
      root->getResult(0).replaceAllUsesWith(fused);
  }
}

namespace {
struct FuseEpilogue : impl::FuseEpiloguePassBase<FuseEpilogue> {
  void runOnOperation() override {
    eraseDeadOps(getOperation());
    EpilogueFuser(getOperation()).run();
    eraseDeadOps(getOperation());
  }
};
} // namespace

} // namespace moe
