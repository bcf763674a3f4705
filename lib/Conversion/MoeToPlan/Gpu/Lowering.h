// Chooses a GPU's kernels for the fused ops of one variant. A subclass brings
// the GEMM.

#ifndef MOE_LIB_CONVERSION_MOETOPLAN_GPU_LOWERING_H
#define MOE_LIB_CONVERSION_MOETOPLAN_GPU_LOWERING_H

#include "CostModel.h"

#include "moe/Conversion/MoeToPlan/TargetLowering.h"
#include "moe/KernelGen/Gpu/Matmul.h"

namespace moe::gpu {

/// The private layouts. The GEMM's rows are bf16, and sorted unless it is
/// dense.
inline constexpr llvm::StringLiteral naturalRows = "bf16 rows";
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

protected:
  /// The matvec and the GEMM share the packed weights, so their layout may
  /// depend on the graph and the target alone.
  virtual llvm::SmallVector<gen::PackedMatrix, 2>
  matricesOf(GroupedMatmulOp op) const = 0;
  /// The nearest to the schedule's that the op's GEMM can have.
  virtual int tileHeightOf(GroupedMatmulOp op) const = 0;
  /// How many of `SortedPairs::flags` the op's GEMM uses.
  virtual int64_t flagsOf(GroupedMatmulOp) const { return 0; }
  /// Binds the result to `naturalRows`, or to a layout that only GEMMs read.
  virtual void launchGemm(GroupedMatmulOp op) = 0;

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
  mlir::Value packedWeight(GroupedMatmulOp op, unsigned index,
                           const gen::PackedMatrix &matrix);
  gen::Matmul describe(GroupedMatmulOp op, gen::Rows input, gen::Rows result);
  void launchMatvec(GroupedMatmulOp op, gen::Rows result,
                    std::optional<gen::SlotSum> slotSum = std::nullopt);
  gen::SortedPairs rowsOfGemm(GroupedMatmulOp op);
  mlir::Value allocateProducts(GroupedMatmulOp op, llvm::StringRef name);
  bool lowerOp(GroupedMatmulOp op);

  PlanBuilder &plan;
  VariantSchedule schedule;
  llvm::DenseMap<mlir::Operation *, gen::SortedPairs> sorts;
  /// A buffer of ids that was complete before the latest launch.
  mlir::Value settledIds;
  /// The routers that a matvec may repeat, by the buffer of their ids.
  llvm::DenseMap<mlir::Value, gen::Router> routers;
  /// The ids that each matvec read, by the buffer of its result.
  llvm::DenseMap<mlir::Value, mlir::Value> idsBehind;
};

template <typename GemmVariant>
class Lowering : public TargetLowering {
public:
  explicit Lowering(const Schedule &schedule) : schedule(schedule) {}

  llvm::SmallVector<int64_t>
  getVariantStarts(mlir::func::FuncOp function) const override {
    return costModel(function).variantStarts();
  }

  std::unique_ptr<VariantLowering>
  beginVariant(PlanBuilder &builder) const override {
    return std::make_unique<GemmVariant>(
        builder,
        costModel(builder.getFunction())
            .scheduleFor(builder.getMinTokens(), builder.getMaxTokens()));
  }

private:
  CostModel costModel(mlir::func::FuncOp function) const {
    return {function, schedule, GemmVariant::preferences()};
  }

  Schedule schedule;
};

} // namespace moe::gpu

#endif // MOE_LIB_CONVERSION_MOETOPLAN_GPU_LOWERING_H
