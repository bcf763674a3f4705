// The primitives that clear the slots whose ids are invalid.

#ifndef MOE_LIB_DIALECT_MOE_TRANSFORMS_SLOTMASK_H
#define MOE_LIB_DIALECT_MOE_TRANSFORMS_SLOTMASK_H

#include "moe/Dialect/Moe/Transforms/EmptySlots.h"

namespace moe {

SlotIds getSlotIds(mlir::Value ids, int64_t experts, int64_t firstExpert = 0);
SlotIds getSlotIds(SortOp sort);

/// The ids of `slots` alone, counted from their first expert.
mlir::Value getLocalIds(mlir::ImplicitLocOpBuilder &builder,
                        const SlotIds &slots);

/// `value` with zeros in each slot whose id is invalid.
mlir::Value maskSlots(mlir::ImplicitLocOpBuilder &builder, mlir::Value value,
                      const SlotIds &slots);

/// The slots, if `op` is the look-up that `maskSlots` makes.
std::optional<SlotIds> matchSlotMask(mlir::Operation *op);

/// Whether `value`, an operand of an elementwise op with the result `result`,
/// is a number that each of `slots` looks up by its id, and so zero for an
/// invalid one.
bool isLookedUpBySlot(mlir::Value value, mlir::Value result,
                      const SlotIds &slots);

} // namespace moe

#endif // MOE_LIB_DIALECT_MOE_TRANSFORMS_SLOTMASK_H
