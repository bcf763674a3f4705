// Finds the values in which a slot with an invalid id is empty: zero, whatever
// it was multiplied or divided by.

#ifndef MOE_DIALECT_MOE_TRANSFORMS_EMPTYSLOTS_H
#define MOE_DIALECT_MOE_TRANSFORMS_EMPTYSLOTS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "moe/Dialect/Moe/MoeOps.h"

namespace moe {

/// Says that a value is an equal run of elements for each of `slots` slots of
/// each token, and which ids those have.
struct SlotIds {
  /// `[T,k]`, of which the value has the columns from `firstSlot` on.
  mlir::Value ids;
  int64_t firstSlot = 0;
  int64_t slots = 0;
  /// The valid ids.
  int64_t firstExpert = 0;
  int64_t experts = 0;

  bool operator==(const SlotIds &other) const;
};

class EmptySlots {
public:
  explicit EmptySlots(mlir::func::FuncOp function);

  /// Nothing if no slot of `value` can be empty.
  std::optional<SlotIds> lookup(mlir::Value value) const;
  /// The slots in which a combine ignores its factors.
  std::optional<SlotIds> lookupFactors(CombineOp combine) const;

private:
  std::optional<SlotIds> visit(mlir::Operation *op) const;
  std::optional<SlotIds> visitElementwise(mlir::Operation *op) const;

  llvm::DenseMap<mlir::Value, SlotIds> values;
};

} // namespace moe

#endif // MOE_DIALECT_MOE_TRANSFORMS_EMPTYSLOTS_H
