// Chooses Hopper's kernels for the fused ops of one variant.

#ifndef MOE_LIB_CONVERSION_MOETOPLAN_HOPPER_LOWERING_H
#define MOE_LIB_CONVERSION_MOETOPLAN_HOPPER_LOWERING_H

#include "CostModel.h"

#include "moe/Conversion/MoeToPlan/TargetLowering.h"
#include "moe/KernelGen/Gpu/Matmul.h"

namespace moe::hopper {

/// The private layouts. The GEMM's rows are bf16, and sorted unless it is
/// dense.
inline constexpr llvm::StringLiteral naturalRows = "bf16 rows";
inline constexpr llvm::StringLiteral operandRows = "bf16 operand rows";
/// A matvec that runs as a part of the combine that uses it.
inline constexpr llvm::StringLiteral deferredMatvec = "deferred matvec";
/// A 16-bit input port, which kernels widen as they load it.
inline constexpr llvm::StringLiteral narrowPort = "narrow port";

class Variant : public VariantLowering {
public:
  Variant(PlanBuilder &plan, const VariantSchedule &schedule)
      : plan(plan), schedule(schedule) {}

  bool lower(mlir::Operation *op) override;
  void materialize(mlir::Value value, mlir::Value destination) override;

private:
  // Lowering.cpp
  void launch(const gen::Launch &generated);
  bool hasLayout(mlir::Value value, llvm::StringRef layout) const;
  mlir::Value denseOrNull(mlir::Value value);
  llvm::SmallVector<mlir::Value, 2> dense(mlir::ValueRange values);
  gen::Rows denseRows(mlir::Value value);
  gen::Rows rowsOf(mlir::Value value);
  gen::Rows destinationRows(mlir::Value result);
  bool lowerOp(CastOp op);
  bool lowerOp(ReshapeOp op);
  bool lowerOp(CombineOp op);

  // Routing.cpp
  void multiplyExactly(mlir::Value weight, mlir::Value input,
                       mlir::Value result);
  gen::SortedPairs sortedBy(SortOp sort);
  void launchSort(SortOp sort, const gen::SortedPairs &tables);
  bool lowerOp(MulMatOp op);
  bool lowerOp(RouteOp op);
  bool lowerOp(SortOp op);
  bool lowerOp(SortTablesOp op);

  // Matmul.cpp
  int tileHeightOf(GroupedMatmulOp op) const;
  mlir::Value packedWeight(GroupedMatmulOp op, unsigned index,
                           const gen::PackedMatrix &matrix);
  gen::Matmul describe(GroupedMatmulOp op, gen::Rows input, gen::Rows result);
  void launchMatvec(GroupedMatmulOp op, gen::Rows result,
                    std::optional<gen::SlotSum> slotSum = std::nullopt);
  mlir::Value stagedInput(GroupedMatmulOp op);
  void launchGemm(GroupedMatmulOp op);
  bool lowerOp(GroupedMatmulOp op);

  PlanBuilder &plan;
  VariantSchedule schedule;
  llvm::DenseMap<mlir::Operation *, gen::SortedPairs> sorts;
  /// The routers that a matvec may repeat, by the buffer of their ids.
  llvm::DenseMap<mlir::Value, gen::Router> routers;
  llvm::DenseMap<std::tuple<mlir::Value, int64_t, int64_t>, mlir::Value>
      stagedInputs;
  /// The ids that each matvec read, by the buffer of its result.
  llvm::DenseMap<mlir::Value, mlir::Value> idsBehind;
};

} // namespace moe::hopper

#endif // MOE_LIB_CONVERSION_MOETOPLAN_HOPPER_LOWERING_H
