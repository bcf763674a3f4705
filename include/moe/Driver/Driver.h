// From a module of `moe` functions to an artifact.

#ifndef MOE_DRIVER_DRIVER_H
#define MOE_DRIVER_DRIVER_H

#include "moe/Dialect/Moe/Transforms/Passes.h"
#include "moe/Target/Schedule.h"
#include "moe/Target/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace moe {

namespace schema {
struct ArtifactT;
} // namespace schema

struct CompileOptions {
  const Target *target;
  int64_t maxTokens;
  /// In bytes.
  int64_t workspaceLimit = INT64_MAX;
  FusionOptions fusion;
  /// The experts to keep, from the first up to the second. Left out, all.
  std::optional<std::pair<int64_t, int64_t>> experts;
  /// The element type of the hidden states that go in and out.
  std::string activations = "f32";
  /// Uses none of the target's schedules.
  bool plainKernels = false;
  Schedule schedule;
  /// The path of a table for the numbers that `schedule` leaves open, if any.
  std::string tuning;
};

/// Fuses, generates kernels, plans the workspace and verifies the plan. Errors
/// go to the context's diagnostic handler, here and below.
mlir::LogicalResult lowerToPlan(mlir::ModuleOp module,
                                const CompileOptions &options);

/// Makes one .moe file of the plans of a module for several targets.
class ArtifactWriter {
public:
  ArtifactWriter(mlir::ModuleOp module, const CompileOptions &options);
  ~ArtifactWriter();

  /// Generates the machine code for a result of `lowerToPlan`.
  mlir::LogicalResult add(mlir::ModuleOp plan, const Target &target);
  /// After `add`, notes the layers' settings, so that binding can compare them.
  mlir::LogicalResult addSettings(mlir::ModuleOp module);
  mlir::FailureOr<std::vector<uint8_t>> seal() const;

private:
  mlir::Location location;
  std::unique_ptr<schema::ArtifactT> artifact;
};

/// The bytes of the .moe file for one result of `lowerToPlan`.
mlir::FailureOr<std::vector<uint8_t>>
emitArtifact(mlir::ModuleOp module, const CompileOptions &options);

} // namespace moe

#endif // MOE_DRIVER_DRIVER_H
