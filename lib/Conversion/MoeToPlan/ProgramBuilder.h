// What the variants of a program share: ports, weights and kernels.

#ifndef MOE_LIB_CONVERSION_MOETOPLAN_PROGRAMBUILDER_H
#define MOE_LIB_CONVERSION_MOETOPLAN_PROGRAMBUILDER_H

#include "PlanBuilder.h"

#include "llvm/ADT/StringSet.h"

#include <map>

namespace moe {

/// The module of kernels, in which no two are equal.
class KernelTable {
public:
  explicit KernelTable(mlir::ModuleOp kernels) : kernels(kernels) {}

  /// Takes a detached kernel, and returns the name of it or of its equal.
  mlir::SymbolRefAttr add(mlir::func::FuncOp kernel);

private:
  mlir::ModuleOp kernels;
  std::multimap<size_t, mlir::func::FuncOp> byHash;
  llvm::StringSet<> names;
  llvm::StringMap<int> nextSuffix;
};

class ProgramBuilder {
public:
  /// Fills `program` with the function's ports.
  ProgramBuilder(mlir::func::FuncOp function, plan::ProgramOp program,
                 const Target &target, KernelTable &kernels);

  plan::VariantOp addVariant(int64_t minTokens, int64_t maxTokens);
  /// The program's weight for a `moe.weight`, packed if there is a `describe`.
  /// Each key has its own.
  mlir::Value getWeight(mlir::Value weight, const llvm::Twine &key = "",
                        llvm::function_ref<gen::Packing()> describe = {});

  mlir::func::FuncOp function;
  const Target &target;
  KernelTable &kernels;
  llvm::SmallVector<mlir::Value> inputs;
  llvm::SmallVector<mlir::Value> outputs;
  plan::CacheOp cache;
  /// Inserts before the first variant.
  mlir::OpBuilder builder;

private:
  plan::ProgramOp program;
  llvm::DenseMap<std::tuple<mlir::Attribute, mlir::Type, mlir::Attribute>,
                 mlir::Value>
      weights;
};

} // namespace moe

#endif // MOE_LIB_CONVERSION_MOETOPLAN_PROGRAMBUILDER_H
