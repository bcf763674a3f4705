// What a lowering uses to turn `moe` ops into the launches of one variant.

#ifndef MOE_LIB_CONVERSION_MOETOPLAN_PLANBUILDER_H
#define MOE_LIB_CONVERSION_MOETOPLAN_PLANBUILDER_H

#include "moe/Dialect/Moe/Decisions.h"
#include "moe/KernelGen/Builder/Launch.h"

namespace moe {

class ProgramBuilder;
class TargetLowering;

/// Where the elements of a `moe` value are.
struct Storage {
  /// A port, weight or buffer. Null for a result that a target has deferred.
  mlir::Value memory;
  /// In bytes. A quantised weight's last stride is the size of a block.
  int64_t offset = 0;
  llvm::SmallVector<int64_t, 4> strides;
  /// Null for the value's own element type at `offset` and `strides`.
  RowsAttr encoding;
};

class PlanBuilder {
public:
  /// With `plainKernels`, schedules are ignored.
  PlanBuilder(ProgramBuilder &program, plan::VariantOp variant,
              bool plainKernels);
  ~PlanBuilder();

  /// Lowers the program's function into the variant.
  mlir::LogicalResult lowerFunction();

  const Target &getTarget() const;
  int64_t getMinTokens() const { return minTokens; }
  int64_t getMaxTokens() const { return maxTokens; }
  /// The part of the op's schedule that holds in this variant.
  RangeAttr getRange(mlir::Operation *op) const {
    return getSchedule(op).at(maxTokens);
  }
  /// That of the op being lowered.
  mlir::Location getLoc() const { return location; }

  /// As it was bound. Null for a weight, or a value that nothing has bound.
  const Storage *findStorage(mlir::Value value) const;
  /// The value in its own element type. Converts an encoding, once.
  Storage getStrided(mlir::Value value);
  /// Memory that holds the value densely from its first byte. Copies a strided
  /// view, once. For a `moe.weight` it is the tensor as the file holds it.
  mlir::Value getDense(mlir::Value value);
  /// A repacked copy of a `moe.weight`. All variants share it, and `describe`
  /// runs once for each tensor and key.
  mlir::Value getPackedWeight(mlir::Value weight, const llvm::Twine &key,
                              llvm::function_ref<gen::Packing()> describe);
  /// A `moe.weight` as the file holds it, in host memory on every target.
  mlir::Value getHostWeight(mlir::Value weight);
  /// A `column_major` weight as it is given. All other forms of it are turned.
  mlir::Value getColumns(mlir::Value weight);
  struct CacheBytes {
    int64_t slot, entry, history, forecast, mailbox;
  };
  /// The program's one `plan.cache`, with these attributes.
  plan::CacheOp getCache(int64_t experts, plan::Affine uses,
                         const CacheBytes &bytes);

  /// Workspace, aligned as the target asks, with undefined contents.
  mlir::Value allocate(const llvm::Twine &name, plan::Affine bytes);
  /// Binds a result to dense memory, which the caller must write: the output
  /// port if the result is returned, else a new buffer.
  mlir::Value getDestination(mlir::Value result);
  void bind(mlir::Value result, Storage storage);
  /// `TargetLowering::materialize` is called if a user cannot read it.
  void bindEncoded(mlir::Value result, RowsAttr encoding, mlir::Value memory) {
    bind(result, {.memory = memory, .encoding = encoding});
  }

  /// Takes the kernel, and drops it for an equal one.
  void launch(const gen::Launch &generated,
              plan::Device device = plan::Device::Target);
  void launchOnHost(mlir::Value mailbox);
  plan::LaunchOp getLastLaunch() const { return lastLaunch; }
  /// Makes `memory` hold its contents until the latest launch is over. The
  /// builder does this itself for the operands of a fused op.
  void keepAlive(mlir::Value memory);

private:
  /// For a function with a fixed token count, at that count.
  plan::AffineAttr settle(plan::Affine amount);
  void bindPorts();
  mlir::LogicalResult lowerOp(mlir::Operation *op);
  void keepOperandsAlive(mlir::Operation *op);
  mlir::Value allocateFor(mlir::Value value);
  void copyInto(mlir::Value value, mlir::Value destination);

  ProgramBuilder &program;
  mlir::OpBuilder builder;
  mlir::Location location;
  int64_t minTokens;
  int64_t maxTokens;
  plan::LaunchOp lastLaunch;
  llvm::DenseMap<mlir::Value, Storage> storages;
  llvm::DenseMap<mlir::Value, mlir::Value> denseCopies;
  /// The output port that a value's producer can write directly.
  llvm::DenseMap<mlir::Value, mlir::Value> ports;
  std::unique_ptr<TargetLowering> lowering;
};

} // namespace moe

#endif // MOE_LIB_CONVERSION_MOETOPLAN_PLANBUILDER_H
