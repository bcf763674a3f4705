// A kernel together with how to launch it.

#ifndef MOE_KERNELGEN_BUILDER_LAUNCH_H
#define MOE_KERNELGEN_BUILDER_LAUNCH_H

#include "moe/Dialect/Plan/PlanOps.h"
#include "moe/KernelGen/Builder/Builder.h"

namespace moe::gen {

/// A buffer of the plan. Generators only pass it on.
using Buffer = mlir::Value;

/// A generator gets its pointers here and nowhere else, so a launch declares
/// exactly the buffers that its kernel touches.
class Launch {
public:
  struct Operand {
    Buffer buffer;
    plan::Access access;
    bool isMapped = false;
  };

  /// `body` gets the launch under construction, and T.
  Launch(mlir::Location location, llvm::StringRef name,
         const KernelOptions &options, plan::Grid grid,
         llvm::function_ref<void(Launch &, Val)> body);

  /// A null buffer gives a null value.
  Val use(Buffer buffer, plan::Access access);
  Val read(Buffer buffer) { return use(buffer, plan::Access::Read); }
  Val write(Buffer buffer) { return use(buffer, plan::Access::Write); }
  /// For `kern.copy_box`. Each call adds an operand.
  Val readAsTensor(Buffer buffer, llvm::ArrayRef<kern::Dimension> dimensions);

  mlir::func::FuncOp kernel;
  plan::Grid grid;
  llvm::SmallVector<Operand> operands;

private:
  Val add(const Operand &operand);
};

/// The kernel that repacks a weight at load. It takes (source, destination),
/// and its T is a number of slabs: equal parts of the tensor.
struct Packing {
  mlir::func::FuncOp kernel;
  plan::Grid grid;
  int64_t slabs;
  int64_t packedSlabBytes;
  bool isScattered = false;
};

} // namespace moe::gen

#endif // MOE_KERNELGEN_BUILDER_LAUNCH_H
