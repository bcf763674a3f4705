// A kernel that runs one body for each index of a shape.

#ifndef MOE_LIB_CONVERSION_MOETOPLAN_PLAIN_PLAINKERNEL_H
#define MOE_LIB_CONVERSION_MOETOPLAN_PLAIN_PLAINKERNEL_H

#include "../PlanBuilder.h"

namespace moe {

/// A tensor that need not be a `moe` value.
struct Placed {
  mlir::RankedTensorType type;
  Storage storage;
};
Placed allocateTensor(PlanBuilder &builder, llvm::StringRef name,
                      mlir::RankedTensorType type);
/// The destination of a result.
Placed placeResult(PlanBuilder &builder, mlir::Value result);

/// Slowest dimension first.
using Index = llvm::ArrayRef<gen::Val>;
gen::Vals extend(Index row, Index rest);

/// An operand of a plain kernel, for use inside its body.
class TensorRef {
public:
  int rank() const { return static_cast<int>(placed.type.getRank()); }
  /// As an i64. A negative `dim` counts from the end.
  gen::Val size(int dim) const;
  /// Missing last indices are zero.
  gen::Val address(Index index) const;
  /// Weights of any format load as f32.
  gen::Val operator()(Index index) const;
  /// Loads an element of the tensor repeated to the shape `to`.
  gen::Val repeated(Index index, llvm::ArrayRef<int64_t> to) const;
  void store(Index index, gen::Val value) const;
  bool hasContiguousRows() const { return placed.storage.strides.back() == 4; }

private:
  friend class PlainKernel;
  TensorRef(Placed placed, plan::Access access)
      : placed(std::move(placed)), access(access) {}

  Placed placed;
  plan::Access access;
  gen::Val base;
  gen::Val tokens;
};

/// Declare the operands, then launch once.
class PlainKernel {
public:
  PlainKernel(PlanBuilder &builder, llvm::StringRef name)
      : builder(builder), name(name) {}
  PlainKernel(PlanBuilder &builder, mlir::Operation *op)
      : PlainKernel(builder, op->getName().stripDialect()) {}

  const TensorRef &add(const Placed &placed, plan::Access access);
  const TensorRef &read(mlir::Value value);
  const TensorRef &readDense(mlir::Value value);
  const TensorRef &write(mlir::Value result);
  const TensorRef &scratch(llvm::StringRef purpose, mlir::Type element,
                           llvm::ArrayRef<int64_t> shape);

  /// Runs `body` for each i64 index of `domain`, in any order. `cost` is about
  /// how many elements one run touches.
  void launch(llvm::ArrayRef<int64_t> domain, int64_t cost,
              llvm::function_ref<void(Index)> body);

private:
  PlanBuilder &builder;
  llvm::StringRef name;
  llvm::SmallVector<std::unique_ptr<TensorRef>> operands;
};

/// Folds `step(value, i)` over the i64 range from 0 to `count`.
gen::Val fold(gen::Val count, gen::Val initial,
              llvm::function_ref<gen::Val(gen::Val, gen::Val)> step);

} // namespace moe

#endif // MOE_LIB_CONVERSION_MOETOPLAN_PLAIN_PLAINKERNEL_H
