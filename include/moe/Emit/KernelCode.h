// Turns a lowered module of kernels into what the runtime loads.

#ifndef MOE_EMIT_KERNELCODE_H
#define MOE_EMIT_KERNELCODE_H

#include "moe/Dialect/Plan/PlanOps.h"
#include "moe/Target/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace moe {

struct KernelCode {
  using Kind = plan::CodeKind;

  Kind kind;
  std::string bytes;
  /// The instruction set extensions that CPU code may use.
  std::vector<std::string> features;
  /// What a cubin was assembled from.
  std::string ptx;
};

/// Takes the result of `--kern-to-cpu`. The code needs no library.
mlir::FailureOr<KernelCode> emitCpuCode(mlir::ModuleOp kernels,
                                        const Target &target);
/// Takes the result of `--kern-to-nvvm`. Gives PTX if no ptxas knows the
/// target.
mlir::FailureOr<KernelCode> emitNvidiaCode(mlir::ModuleOp kernels,
                                           const Target &target);
/// Takes the result of `--kern-to-rocdl`.
mlir::FailureOr<KernelCode> emitAmdCode(mlir::ModuleOp kernels,
                                        const Target &target);
/// Takes the result of `--kern-to-spirv`.
mlir::FailureOr<KernelCode> emitVulkanCode(mlir::ModuleOp kernels,
                                           const Target &target);

/// What the context needs for any of them.
void registerTranslations(mlir::DialectRegistry &registry);

} // namespace moe

#endif // MOE_EMIT_KERNELCODE_H
