// Turns a model into the `moe` dialect's primitives.

#ifndef MOE_IMPORT_IMPORT_H
#define MOE_IMPORT_IMPORT_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "moe/Support/Result.h"

#include <optional>

namespace moe {

class Model;

struct ImportOptions {
  /// Left out, every layer that has experts.
  std::optional<int64_t> layer;
  /// The caller gives ids and weights, and gets the routed experts' sum alone.
  bool externalRouting = false;
  /// Of a .ggml.json file, only the expert blocks.
  bool blocks = false;
  /// IR may be in the `plan` dialect, if the context has that.
  bool allowsPlans = false;
};

/// One function for each layer, spelled as llama.cpp spells the block.
Result<mlir::OwningOpRef<mlir::ModuleOp>>
importModel(mlir::MLIRContext &context, const Model &model,
            const ImportOptions &options = {});

/// Whether `loadModule` takes `path` for IR, and not for a model.
bool isIrFile(llvm::StringRef path);

/// Imports a model or a .ggml.json file, or parses a .mlir file.
/// The module is verified.
Result<mlir::OwningOpRef<mlir::ModuleOp>>
loadModule(mlir::MLIRContext &context, const std::string &path,
           const ImportOptions &options = {});

} // namespace moe

#endif // MOE_IMPORT_IMPORT_H
