// A kernel together with how to launch it.

#ifndef MOE_KERNELGEN_GPU_LAUNCH_H
#define MOE_KERNELGEN_GPU_LAUNCH_H

#include "moe/Dialect/Plan/Sizes.h"
#include "moe/KernelGen/Builder.h"

namespace moe::gen {

/// A buffer of the plan. Generators only pass it on.
using Buffer = mlir::Value;

/// A generator gets its pointers here and nowhere else, so a launch declares
/// exactly the buffers that its kernel touches.
class Launch {
public:
  struct Operand {
    Buffer buffer;
    bool isWritten;
  };

  /// `body` gets the launch under construction, and T.
  Launch(mlir::Location location, llvm::StringRef name,
         const KernelOptions &options, plan::Grid grid,
         llvm::function_ref<void(Launch &, Val)> body);

  /// A null buffer gives a null value.
  Val read(Buffer buffer) { return pointerTo({buffer, false}); }
  Val write(Buffer buffer) { return pointerTo({buffer, true}); }

  mlir::func::FuncOp kernel;
  plan::Grid grid;
  llvm::SmallVector<Operand> operands;

private:
  Val pointerTo(Operand operand);
};

} // namespace moe::gen

#endif // MOE_KERNELGEN_GPU_LAUNCH_H
