// From compiled modules to an artifact.

#ifndef MOE_DRIVER_ARTIFACTWRITER_H
#define MOE_DRIVER_ARTIFACTWRITER_H

#include "mlir/IR/BuiltinOps.h"

namespace moe {

namespace schema {
struct ArtifactT;
} // namespace schema

/// Makes one .moe file of the plans of a module for several targets.
class ArtifactWriter {
public:
  explicit ArtifactWriter(mlir::ModuleOp module);
  ~ArtifactWriter();

  /// Takes a module at `Stage::Emitted`.
  mlir::LogicalResult add(mlir::ModuleOp plan);
  /// After `add`, notes the layers' settings, so that binding can compare them.
  mlir::LogicalResult addSettings(mlir::ModuleOp module);
  mlir::FailureOr<std::vector<uint8_t>> seal() const;

private:
  mlir::Location location;
  std::unique_ptr<schema::ArtifactT> artifact;
};

} // namespace moe

#endif // MOE_DRIVER_ARTIFACTWRITER_H
