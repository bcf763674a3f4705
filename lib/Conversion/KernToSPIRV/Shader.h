// The SPIR-V module of one kernel, and what its body may ask for.

#ifndef MOE_LIB_CONVERSION_KERNTOSPIRV_SHADER_H
#define MOE_LIB_CONVERSION_KERNTOSPIRV_SHADER_H

#include "Lanes.h"
#include "moe/Dialect/Kern/Kernel.h"
#include "moe/Target/Target.h"

#include "mlir/Dialect/SPIRV/IR/SPIRVOps.h"

namespace moe::vulkan {

/// The constant arrays of all kernels. A driver may copy an array that a module
/// holds to each thread's stack, so they lie in a buffer.
class Tables {
public:
  int64_t findOffset(mlir::DenseIntElementsAttr entries);
  llvm::ArrayRef<char> getBytes() const { return bytes; }

private:
  llvm::DenseMap<mlir::Attribute, int64_t> offsets;
  llvm::SmallVector<char, 0> bytes;
};

mlir::spirv::VerCapExtAttr listCapabilities(mlir::MLIRContext *context,
                                            const Target &target);

/// A pointer is an i64 address, or an i32 offset in shared memory.
class Shader {
public:
  /// Leaves `gen::builder()` where the kernel's body belongs.
  Shader(mlir::func::FuncOp kernel, const Target &target, Tables &tables);

  mlir::Type lowerType(mlir::Type scalar) const;
  /// A pointer to the 16 bytes of shared memory from `offset` on.
  mlir::Value locatePiece(gen::Val offset) const;
  mlir::Value locateWord(gen::Val offset) const;

  const Target &target;
  Tables &tables;
  /// The kernel's arguments.
  gen::Vals arguments;
  gen::Val tablesAddress, blockId, blockCount, threadId, subgroupLane;
  /// Threads read what others of their block wrote to global memory.
  bool sharesGlobalMemory = false;

private:
  mlir::Value declare(mlir::Type type, mlir::spirv::StorageClass storage,
                      llvm::StringRef name);
  mlir::Value readBuiltIn(mlir::spirv::BuiltIn builtIn, int lanes = 1);
  void readParameters(unsigned operands);
  void readIds();

  mlir::spirv::FuncOp function;
  llvm::SmallVector<mlir::Attribute> interface;
  mlir::Value sharedMemory;
};

using Operands = llvm::ArrayRef<Lanes>;
/// Each gives the lanes of the op's result, or nothing if the op is not its own
/// or Vulkan lacks it.
std::optional<Lanes> lowerMemoryOp(mlir::Operation *op, Operands operands,
                                   const Shader &shader);
std::optional<Lanes> lowerThreadOp(mlir::Operation *op, Operands operands,
                                   const Shader &shader);

/// Emits the kernel's body with only scalars, in `arith`, `math`, `scf` and
/// `spirv` ops.
mlir::LogicalResult scalarize(mlir::func::FuncOp kernel, const Shader &shader);

} // namespace moe::vulkan

#endif // MOE_LIB_CONVERSION_KERNTOSPIRV_SHADER_H
