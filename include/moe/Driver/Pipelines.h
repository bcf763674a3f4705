// The compilation, as pipelines from one stage of a module to a later one.

#ifndef MOE_DRIVER_PIPELINES_H
#define MOE_DRIVER_PIPELINES_H

#include "moe/Dialect/Moe/Transforms/Passes.h"
#include "moe/Schedule/Passes.h"

#include "mlir/IR/BuiltinOps.h"

namespace moe {

/// What a module holds. Each stage is named after the last step that it has
/// had.
enum class Stage : uint8_t {
  Imported,
  Fused,
  Scheduled,
  Converted,
  Planned,
  Emitted
};

#define GEN_PASS_DECL
#include "moe/Driver/Passes.h.inc"

/// A graph counts as imported until it is scheduled: it can always fuse
/// further.
Stage findStage(mlir::ModuleOp module);

struct CompileOptions {
  FusionOptions fusion;
  /// The experts to keep, from the first up to the second. Left out, all.
  std::optional<std::pair<int64_t, int64_t>> experts;
  /// The element type of the hidden states that go in and out.
  std::string activations = "f32";

  /// Empty for the module's.
  std::string target;
  bool offload = false;
  AssignSchedulesPassOptions schedules;

  bool plainKernels = false;
  /// In bytes.
  int64_t workspaceLimit = INT64_MAX;
};

/// The passes for a module at stage `from`. They first check that stage again,
/// since it may have been edited.
void buildPipeline(mlir::OpPassManager &passes, Stage from, Stage to,
                   const CompileOptions &options);

/// Runs that pipeline, with MLIR's printing and timing flags if the tool has
/// them. Errors go to the context's diagnostic handler.
mlir::LogicalResult compile(mlir::ModuleOp module, Stage to,
                            const CompileOptions &options,
                            bool showsProgress = false);

/// Also registers the passes above.
void registerCompilePipelines();

} // namespace moe

#endif // MOE_DRIVER_PIPELINES_H
