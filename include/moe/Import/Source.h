// The module's attribute `moe.source`: the blocks that it was imported from, so
// that an artifact made of it can refuse another model.

#ifndef MOE_IMPORT_SOURCE_H
#define MOE_IMPORT_SOURCE_H

#include "mlir/IR/BuiltinOps.h"
#include "moe/Model/BlockSummary.h"

namespace moe {

/// By layer.
using BlockSummaries = std::map<int64_t, BlockSummary>;

void setSource(mlir::ModuleOp module, const BlockSummaries &summaries);
/// Empty for a module that has no such attribute.
Result<BlockSummaries> getSource(mlir::ModuleOp module);

} // namespace moe

#endif // MOE_IMPORT_SOURCE_H
