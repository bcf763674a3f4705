// The part of a function that the CPU can compute for some of a GPU's pairs.

#ifndef MOE_SCHEDULE_HOSTSHARE_H
#define MOE_SCHEDULE_HOSTSHARE_H

#include "moe/Dialect/Moe/Decisions.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/MapVector.h"

namespace moe {

struct HostShare {
  /// The most pairs that the CPU gets in a run, which bounds the pinned memory.
  /// It rarely computes more while the link carries a layer.
  static constexpr int64_t mostRows = 1024;

  /// Nothing unless the sort's matmuls lead straight to one combine, and all
  /// that they read for each token is there when the sort runs.
  static std::optional<HostShare> find(SortOp sort);

  /// A detached function whose tokens are pairs. It takes a row of each input,
  /// and gives that of the combine's source.
  mlir::func::FuncOp extract() const;

  mutable SortOp sort;
  llvm::SmallVector<GroupedMatmulOp, 2> matmuls;
  mutable CombineOp combine;
  /// The ids and then what else differs by token, with the elements that a pair
  /// takes of each.
  llvm::MapVector<mlir::Value, int64_t> inputs;
};

} // namespace moe

#endif // MOE_SCHEDULE_HOSTSHARE_H
