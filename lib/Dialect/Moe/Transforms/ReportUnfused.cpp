// Accounts for every primitive that fusion left. Those that feed each other are
// reported together, with the reasons that the fusions marked on them.

#include "Graph.h"

#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace moe {

#define GEN_PASS_DEF_REPORTUNFUSEDPASS
#include "moe/Dialect/Moe/Transforms/Passes.h.inc"

static bool isPrimitive(Operation *op) {
  return op && isa_and_present<MoeDialect>(op->getDialect()) &&
         !isa<RouteOp, SortOp, SortTablesOp, GroupedMatmulOp, CombineOp,
              WeightOp, OpaqueOp, CastOp, TokenCastOp>(op);
}

static bool computes(Operation *op) {
  return !isa<ViewOp, ReshapeOp, ContOp>(op);
}

/// The reason for an op that no fusion came close to taking.
static StringRef explain(Operation *op) {
  if (!hasTokens(getTensorType(op->getResult(0))))
    return "fused ops work token by token, and this op has no dimension T";
  if (isa<MulMatOp, MulMatIdOp>(op))
    return "this product was not made a grouped matmul";
  if (isElementwise(op) || isa<AddIdOp>(op))
    return "this op is not in a router, in a sum of slots or right after a "
           "grouped matmul";
  if (isa<ArgsortOp, GetRowsOp, SetRowsOp, SoftMaxOp, SumRowsOp>(op))
    return "this op fuses only in a router that gathers the chosen experts' "
           "scores";
  return "no fused op computes this op";
}

/// Such as "7 moe.add, 1 moe.mul".
static std::string countOps(ArrayRef<Operation *> ops) {
  llvm::MapVector<OperationName, int> counts;
  for (Operation *op : llvm::make_filter_range(ops, computes))
    ++counts[op->getName()];
  return llvm::join(llvm::map_range(counts,
                                    [](auto count) {
                                      return (Twine(count.second) + " " +
                                              count.first.getStringRef())
                                          .str();
                                    }),
                    ", ");
}

static llvm::MapVector<Operation *, SmallVector<Operation *>>
findConnectedPrimitives(func::FuncOp function) {
  llvm::EquivalenceClasses<Operation *> classes;
  for (Operation &op : function.getOps()) {
    if (!isPrimitive(&op))
      continue;
    classes.insert(&op);
    for (Value operand : op.getOperands())
      if (isPrimitive(operand.getDefiningOp()))
        classes.unionSets(operand.getDefiningOp(), &op);
  }
  llvm::MapVector<Operation *, SmallVector<Operation *>> groups;
  for (Operation &op : function.getOps())
    if (isPrimitive(&op))
      groups[classes.getLeaderValue(&op)].push_back(&op);
  return groups;
}

namespace {
struct ReportUnfused : impl::ReportUnfusedPassBase<ReportUnfused> {
  using Base::Base;

  void runOnOperation() override {
    if (remarks)
      for (auto &[leader, ops] : findConnectedPrimitives(getOperation()))
        report(ops);
    for (Operation &op : getOperation().getOps())
      op.removeDiscardableAttr(kUnfusedAttr);
  }

  void report(ArrayRef<Operation *> ops) {
    const auto *first = llvm::find_if(ops, computes);
    if (first == ops.end())
      return;
    llvm::MapVector<StringRef, Operation *> reasons;
    for (Operation *op : ops)
      if (auto why = op->getAttrOfType<StringAttr>(kUnfusedAttr))
        reasons.try_emplace(why.getValue(), op);
    if (reasons.empty())
      reasons[explain(*first)] = *first;

    std::string rest = " (left: " + countOps(ops);
    if (!switchedOff.empty())
      rest += "; switched off: " + llvm::join(switchedOff, ", ");
    rest += ")";
    // A remark on the op itself would print it, in time linear in its function.
    for (auto [why, op] : reasons)
      emitRemark(op->getLoc(), "not fused: " + why + std::exchange(rest, ""));
  }
};
} // namespace

} // namespace moe
