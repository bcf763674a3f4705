// Launches the kernels that a GPU's schedules name, for one variant.

#ifndef MOE_LIB_CONVERSION_MOETOPLAN_GPU_LOWERING_H
#define MOE_LIB_CONVERSION_MOETOPLAN_GPU_LOWERING_H

#include "../TargetLowering.h"

#include "moe/KernelGen/Gpu/ExpertCache.h"
#include "moe/KernelGen/Gpu/Matvec.h"
#include "moe/Schedule/HostShare.h"

namespace moe {

class GpuLowering : public TargetLowering {
public:
  explicit GpuLowering(PlanBuilder &plan)
      : plan(plan), target(plan.getTarget()) {}

  bool lower(mlir::Operation *op) override;
  void materialize(mlir::Value value, mlir::Value destination) override;

private:
  // Rows.cpp
  mlir::Value denseOrNull(mlir::Value value);
  llvm::SmallVector<mlir::Value, 2> dense(mlir::ValueRange values);
  /// In whatever encoding the value has.
  gen::Rows storedRows(mlir::Value value);
  /// In any float type, and with no trait.
  gen::Rows denseRows(mlir::Value value);
  /// Stages the value, once, unless it has this encoding already.
  gen::Rows encodedRows(mlir::Value value, RowsAttr encoding);
  /// Stages a row for each of the sort's pairs, at its position.
  gen::Rows sortRows(mlir::Value value, RowsAttr encoding, SortOp sort,
                     mlir::Value position);
  gen::Rows allocateRows(mlir::Value value, RowsAttr encoding,
                         llvm::StringRef name, int64_t copies = 1);
  gen::Rows destinationRows(mlir::Value result);
  bool lowerWidening(mlir::Value result);
  /// Dense rows do not say which slots are empty, and only the plain kernel
  /// reads the ids.
  bool needsIds(CombineOp op);
  gen::Rows sumSlots(CombineOp op);
  void lowerOp(CombineOp op);

  // Routing.cpp
  void multiplyExactly(mlir::Operation *op, mlir::Value weight,
                       mlir::Value input, mlir::Value result);
  /// Sorts when a GEMM first needs these tables. `idsAreSettled` says that the
  /// latest launch does not write the ids.
  gen::SortedPairs sortedFor(GroupedMatmulOp op, bool idsAreSettled);
  void lowerOp(MulMatOp op);
  void lowerOp(RouteOp op);
  void lowerOp(SortTablesOp op);

  // Offload.cpp
  gen::HostPairs describeHostPairs(const HostShare &share);
  void fetchExperts(SortOp sort);
  /// Without those that the CPU computes.
  mlir::Value getOwnIds(SortOp sort);

  // Matmul.cpp
  gen::Matmul describe(GroupedMatmulOp op, gen::Rows input, gen::Rows result);
  void launchMatvec(GroupedMatmulOp op, gen::Rows result,
                    gen::MatvecOperands operands = {});
  void launchGemm(GroupedMatmulOp op);
  void lowerOp(GroupedMatmulOp op);

  PlanBuilder &plan;
  const Target &target;
  /// By the source's buffer, its width and rows for each token, and the
  /// encoding.
  llvm::DenseMap<std::tuple<mlir::Value, int64_t, int64_t, RowsAttr>, gen::Rows>
      staged;
  /// By the sort and its tiles' height.
  llvm::DenseMap<std::pair<mlir::Operation *, int>, gen::SortedPairs> sorts;
  /// The table that finds each row of a value that is stored sorted.
  llvm::DenseMap<mlir::Value, mlir::Value> positions;
  llvm::DenseMap<mlir::Operation *, gen::Router> routers;
  /// The ids or logits that each matvec read, by the buffer of its result.
  llvm::DenseMap<mlir::Value, mlir::Value> routingBehind;
  /// Of offloaded experts; see `gen::Matmul::places`.
  mlir::Value slots, places;
  llvm::DenseMap<mlir::Operation *, llvm::SmallVector<int64_t, 2>>
      offsetsInSlot;
  std::optional<gen::HostPairs> hostPairs;
  CombineOp sharedCombine;
};

} // namespace moe

#endif // MOE_LIB_CONVERSION_MOETOPLAN_GPU_LOWERING_H
